import { DAY, HOUR } from '../../src/core/time.ts';
import { NOON } from '../support/posts.ts';

/** Populates the fake Stack Overflow: user 42 has 8 rust answers, and 7 rust questions are open, one with a bounty. */
export function populateFakeSite(fakeApi) {
  const addQuestion = (id, tags, createdAt, fields = {}) => fakeApi.postQuestion({ id, tags, createdAt, ...fields });
  for (let id = 1; id <= 8; id += 1) {
    addQuestion(id, ['rust', id % 2 ? 'tokio' : 'serde'], NOON - id * DAY);
    fakeApi.postAnswer({ id: 100 + id, questionId: id, ownerId: 42, createdAt: NOON - id * DAY + HOUR });
  }
  for (let id = 11; id <= 17; id += 1) addQuestion(id, ['rust'], NOON - id * HOUR);
  fakeApi.getSite('stackoverflow').updateQuestion(11, { bounty: 50 });
  const otherTags = 'php regex go less c# python pandas progressive-web-apps apache-kafka apache'.split(' ');
  for (const [index, tag] of otherTags.entries()) addQuestion(20 + index, [tag], NOON - DAY);
  fakeApi.getSite('stackoverflow').synonyms.set('pwa', 'progressive-web-apps');
  fakeApi.getSite('stackoverflow').users.set(7, 'user7');
}
