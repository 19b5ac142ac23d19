import { DAY } from '../core/time.ts';
import { formatCount, type RichText } from '../domain/message.ts';
import { getAnswerUrl, getQuestionUrl } from '../domain/site.ts';
import type { Store } from '../store/store.ts';
import type { ExpertSnapshot } from './features/expert-batch.ts';
import { buildFeatureMatrix, FEATURES } from './features/feature-matrix.ts';
import type { PairContext } from './features/pair-context.ts';
import type { QuestionContext } from './features/question-context.ts';
import { BODY_FIELD, type Field, type QueryTerm, type TagTerm, TITLE_FIELD } from './features/similarity.ts';
import { computeLiftLowerBound, computeScoreFloors } from './heuristics.ts';
import type { RankingModel } from './ranker.ts';
import { concatVectors, getRow } from './vectors.ts';

/** The minimum N in "you answered K of the last N". */
const MIN_RECENT_QUESTIONS = 5;
/** The minimum similarity of a cited post, as a fraction of the question's self-score. */
const MIN_RELATIVE_SIMILARITY = 0.3;
/** The minimum summed IDF of the terms that a cited post shares with the question: one rare word, or two common ones. */
const MIN_SHARED_IDF = 6;
/** A cited expansion tag needs a `neighborFraction` of at least this, and at least twice its document frequency. */
const MIN_NEIGHBOR_FRACTION = 0.25;

/** A factual statement that links an expert to a question, and the feature group that it describes. */
interface Explanation {
  group: string;
  text: RichText;
}

interface ExplainerInput extends ExpertSnapshot {
  context: QuestionContext;
  /** Returns the frequency of `tag` in the expert's posts relative to the site; 0 if no post has it. */
  getTagAffinity(tag: TagTerm): number;
}

/** Returns the text of one kind of explanation, or undefined if that kind does not apply to `input`. */
type Explainer = (input: ExplainerInput, store: Store) => RichText | undefined;

/** Returns the doc ids of the earlier questions with `term` that the expert answered. */
function findAnsweredDocIds({ context, history, stats }: ExplainerInput, term: QueryTerm): Set<number> {
  const docIds = history.docIds.subarray(0, stats.postCount);
  return new Set(docIds.filter((docId, index) => context.similarity.hasTerm(docId, term) && history.isAnswer(index)));
}

function findTopTag({ getTagAffinity }: ExplainerInput, tags: readonly TagTerm[]): TagTerm | undefined {
  return tags.filter((tag) => getTagAffinity(tag) > 0).sort((a, b) => getTagAffinity(b) - getTagAffinity(a))[0];
}

/** Uses "K of the last N" only for a period in which all the tag's questions and all the expert's answers are stored. */
function describeTagHistory(input: ExplainerInput, term: TagTerm): RichText {
  const { context, profileId, fetchedUntil } = input;
  const { siteIndex, question } = context;
  const tag = { code: term.tag };
  const answeredDocIds = findAnsweredDocIds(input, term);
  if (answeredDocIds.size === 0) return ['you have asked about ', tag];

  const completeSince = siteIndex.getHistoryCompleteSince(profileId);
  if (answeredDocIds.size > 1 && fetchedUntil >= question.createdAt - DAY) {
    const recentDocIds = context
      .listRecentDocIds(term.tag)
      .filter((docId) => siteIndex.questions.timestamps[docId]! >= completeSince);
    const answeredCount = answeredDocIds.intersection(new Set(recentDocIds)).size;
    if (recentDocIds.length >= MIN_RECENT_QUESTIONS && answeredCount > 1) {
      return [`you answered ${answeredCount} of the last ${recentDocIds.length} `, tag, ' questions'];
    }
  }
  return [
    `you have answered ${completeSince > 0 ? 'at least ' : ''}${formatCount(answeredDocIds.size, 'question')} on `,
    tag,
  ];
}

const explainByTag: Explainer = (input) => {
  const term = findTopTag(input, input.context.tags);
  return term && describeTagHistory(input, term);
};

const explainByExpansionTag: Explainer = (input) => {
  const candidates = input.context.expansionTags.filter(
    ({ neighborFraction, documentFrequency }) =>
      neighborFraction >= Math.max(MIN_NEIGHBOR_FRACTION, 2 * documentFrequency),
  );
  const term = findTopTag(input, candidates);
  return term && [describeTagHistory(input, term), ', a tag that similar questions have'];
};

const explainByInterest: Explainer = ({ context, interests }) => {
  const term = context.tags.find(({ tag }) => interests.includes(tag));
  return term && ['you asked for ', { code: term.tag }];
};

const explainByAsker: Explainer = (input) =>
  findAnsweredDocIds(input, input.context.asker).size > 0 ? 'you have answered this asker before' : undefined;

const explainBySimilarPost: Explainer = ({ context, history, stats, profileId }, store) => {
  const { site, questions } = context.siteIndex;
  const getRelativeScore = (field: Field, docId: number, norms: readonly number[]): number => {
    const score = context.similarity.getScore(field, docId);
    return score / norms[docId]! >= MIN_SHARED_IDF ? score / context.similarity.selfScores[field]! : 0;
  };
  let nearest = { index: -1, score: MIN_RELATIVE_SIMILARITY };
  history.docIds.subarray(0, stats.postCount).forEach((docId, index) => {
    const { title, body } = questions.norms;
    const score = Math.max(getRelativeScore(TITLE_FIELD, docId, title), getRelativeScore(BODY_FIELD, docId, body));
    if (score >= nearest.score) nearest = { index, score };
  });
  if (nearest.index < 0) return undefined;
  const question = store.posts.getQuestion(site, questions.questionIds[history.docIds[nearest.index]!]!);
  if (!question || question.deleted) return undefined;
  const answerId = history.isAnswer(nearest.index) && store.corpus.findAnswerId(site, question.id, profileId!);
  return answerId
    ? ['it is close to one that you answered: ', { link: question.title, url: getAnswerUrl(site, answerId) }]
    : ['it is close to one that you asked: ', { link: question.title, url: getQuestionUrl(site, question.id) }];
};

/** The explainer of each feature group. Ties in the ablated score go to the earlier entry. */
const EXPLAINERS: Record<string, Explainer> = {
  tags: explainByTag,
  interests: explainByInterest,
  words: explainBySimilarPost,
  asker: explainByAsker,
  'expansion tags': explainByExpansionTag,
};

function listExplanations(
  { context, batch, workspace }: PairContext,
  expertIndex: number,
  store: Store,
): Explanation[] {
  const expert = batch.experts[expertIndex]!;
  const getTagAffinity = (tag: TagTerm): number =>
    Math.max(
      workspace.frequencyRatios[tag.bit]![expertIndex]!,
      computeLiftLowerBound(workspace.aggregates.termWeights[tag.bit]![expertIndex]!, expert.stats.totalWeight, tag),
    );
  const input = { ...expert, context, getTagAffinity };
  return Object.entries(EXPLAINERS).flatMap(([group, explain]) => {
    const text = explain(input, store);
    return text ? [{ group, text }] : [];
  });
}

/** For each expert, returns the explanation whose feature group lowers the score most when ablated; null if none applies. */
export async function explainByAblation(
  ranker: RankingModel,
  pairs: PairContext,
  store: Store,
): Promise<(RichText | null)[]> {
  const width = FEATURES.length;
  const candidatesByExpert = pairs.batch.experts.map((_, expertIndex) => listExplanations(pairs, expertIndex, store));
  const floors = computeScoreFloors(pairs);
  const features = buildFeatureMatrix(pairs);
  const counterfactualFeatures = buildFeatureMatrix(pairs.withoutTopicFeatures());
  const ablatedRows = candidatesByExpert.flatMap((candidates, expertIndex) =>
    candidates.map(({ group }) =>
      getRow(features, expertIndex, width).map((value, column) =>
        FEATURES[column]!.group === group ? counterfactualFeatures[expertIndex * width + column]! : value,
      ),
    ),
  );
  const predictions = ablatedRows.length > 0 ? await ranker.predict(concatVectors(ablatedRows)) : [];
  let row = 0;
  return candidatesByExpert.map((candidates, expertIndex) => {
    // The floor depends only on tags, so it still applies when another group is ablated.
    const ablatedScores = candidates.map(({ group }) =>
      Math.max(predictions[row++]!, group === 'tags' ? 0 : floors[expertIndex]!),
    );
    return candidates[ablatedScores.indexOf(Math.min(...ablatedScores))]?.text ?? null;
  });
}
