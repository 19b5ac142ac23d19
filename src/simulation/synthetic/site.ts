import { DAY, HOUR, MINUTE } from '../../core/time.ts';
import type { Post } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import { Random } from '../../ranking/random.ts';
import { CLOSING_SENTENCES, CONTEXT_PHRASES, MAX_POPULARITY, TOPICS, type Topic } from './topics.ts';

/** No real site has this name, so the URL of a synthetic question never points to a real one. */
export const SYNTHETIC_SITE: Site = 'example';

interface SyntheticSiteSize {
  days: number;
  questionsPerDay: number;
  experts: number;
}

interface SyntheticExpert {
  id: number;
  /** The relative answer rate, in (0, 1]. */
  activity: number;
  /** The tasks and symptoms that the expert prefers. They make a question's text more predictive than its tags. */
  preferredSubjects: ReadonlySet<string>;
}

const START_TIME = Date.UTC(2025, 0, 6) / 1000;
const FIRST_ASKER_ID = 1_000_000;
/** A question's answer count is sampled uniformly from these values. */
const ANSWER_COUNTS = [0, 1, 1, 1, 2, 2];
/** The probability that a question has the topic's tag at each index. */
const TAG_PROBABILITIES = [1, 0.85, 0.45, 0.25];
/** An expert's answer rate on other subjects, relative to their preferred ones. */
const OTHER_SUBJECT_WEIGHT = 1 / 12;

/** Generates the posts of a synthetic programming site, oldest question first. Equal arguments give equal posts. */
export function generateSyntheticPosts({ days, questionsPerDay, experts }: SyntheticSiteSize, seed = 1): Post[] {
  const random = new Random(seed);
  const expertsByTopic = generateExperts(random, experts);
  const posts: Post[] = [];
  const questionCount = days * questionsPerDay;
  for (let index = 0; index < questionCount; index++) {
    const createdAt = START_TIME + Math.floor(((index + random.next()) * DAY) / questionsPerDay);
    const topic = sampleWeighted(random, TOPICS, ({ popularity }) => popularity, MAX_POPULARITY);
    const subject = sampleUniform(random, [...topic.tasks, ...topic.symptoms]);
    const id = posts.length + 1;
    const ownerId = FIRST_ASKER_ID + random.nextInt(questionCount);
    const getAnswerWeight = ({ activity, preferredSubjects }: SyntheticExpert): number =>
      activity * (preferredSubjects.has(subject) ? 1 : OTHER_SUBJECT_WEIGHT);
    const topicExperts = expertsByTopic.get(topic)!;
    const answerCount = topicExperts.length > 0 ? sampleUniform(random, ANSWER_COUNTS) : 0;
    const answerers = new Set(
      Array.from({ length: answerCount }, () => sampleWeighted(random, topicExperts, getAnswerWeight, 1)),
    );
    posts.push({
      type: 'question',
      question: {
        id,
        createdAt,
        publishedAt: createdAt,
        ownerId,
        ownerName: `user${ownerId}`,
        ...generateQuestionText(random, topic, subject),
        tags: topic.tags.filter((_, tagIndex) => random.next() < TAG_PROBABILITIES[tagIndex]!),
        score: random.nextInt(4),
        answerCount: answerers.size,
        acceptedAnswerId: answerers.size > 0 && random.next() < 0.5 ? id + 1 : null,
        closedAt: null,
        closedReason: null,
        locked: false,
        deleted: false,
        bounty: 0,
      },
    });
    for (const answerer of answerers) {
      const answer = {
        id: posts.length + 1,
        questionId: id,
        ownerId: answerer.id,
        createdAt: createdAt + 10 * MINUTE + random.nextInt(8 * HOUR),
        score: random.nextInt(answerer.preferredSubjects.has(subject) ? 8 : 3),
        body: `<p>This comes up often in ${topic.tags[1]}: ${subject}. Here is a small example that works.</p>`,
      };
      posts.push({ type: 'answer', answer });
    }
  }
  return posts;
}

/** Generates `expertCount` experts with two or three topics each, and groups them by topic. */
function generateExperts(random: Random, expertCount: number): Map<Topic, SyntheticExpert[]> {
  const expertsByTopic = new Map(TOPICS.map((topic) => [topic, [] as SyntheticExpert[]]));
  for (let id = 1; id <= expertCount; id++) {
    // Adjacent topics tend to share a programming language.
    const adjacentTopics = [TOPICS[id % TOPICS.length]!, TOPICS[(id + 1) % TOPICS.length]!];
    const topics = new Set([...adjacentTopics, sampleUniform(random, TOPICS)]);
    const preferredSubjects = new Set(
      [...topics].flatMap(({ tasks, symptoms }) => [sampleUniform(random, tasks), sampleUniform(random, symptoms)]),
    );
    const expert = { id, activity: 0.06 + 0.94 * random.next() ** 3, preferredSubjects };
    for (const topic of topics) expertsByTopic.get(topic)!.push(expert);
  }
  return expertsByTopic;
}

function generateQuestionText(random: Random, topic: Topic, subject: string): { title: string; body: string } {
  const context = sampleUniform(random, CONTEXT_PHRASES);
  const closingSentence = sampleUniform(random, CLOSING_SENTENCES);
  if (topic.tasks.includes(subject)) {
    const titles = [`How do I ${subject}?`, `Best way to ${subject}`, `How to ${subject} ${context}`];
    return { title: sampleUniform(random, titles), body: `<p>I need to ${subject} ${context}. ${closingSentence}</p>` };
  }
  // Only English words are capitalized, so that a leading identifier keeps its case.
  const sentence = subject.replace(
    /^(an?|the|two|all|state|memory|files|audio|type|assigning) /,
    (word) => word[0]!.toUpperCase() + word.slice(1),
  );
  const titles = [`${sentence}. Why?`, `${sentence} ${context}`, `What to do when ${subject}`];
  return { title: sampleUniform(random, titles), body: `<p>I find that ${subject} ${context}. ${closingSentence}</p>` };
}

function sampleUniform<Item>(random: Random, items: readonly Item[]): Item {
  return items[random.nextInt(items.length)]!;
}

/** Uses rejection sampling, whose cost does not depend on `items.length`. No weight may exceed `maxWeight`. */
function sampleWeighted<Item>(
  random: Random,
  items: readonly Item[],
  getWeight: (item: Item) => number,
  maxWeight: number,
): Item {
  for (;;) {
    const item = sampleUniform(random, items);
    if (random.next() * maxWeight < getWeight(item)) return item;
  }
}
