import type { RichText } from './message.ts';
import type { AskedQuestion } from './post.ts';
import type { Site } from './site.ts';

/** A user for whom questions are scored. */
export interface Expert {
  /** The user id on the site whose stored posts are folded in; null if no profile is linked. */
  profileId: number | null;
  /** Exact tags that the user declared, which compensate for a short or missing history. */
  interests: readonly string[];
}

/** The models that currently score a site. */
export interface ServingModels {
  /** An opaque identifier that changes whenever the content of a model does. */
  version: string;
  /** Display text for `status` and `doctor`. */
  summary: string;
  /** One message for each model file that failed to load. */
  problems: string[];
  /** The end of the training data of the site's locally trained models; null if it has none. */
  trainedAt: number | null;
}

/** The interface to ranking. An implementation detects new posts and new model files itself. */
export interface Scorer {
  /**
   * Returns each expert's probability of answering `question`, from older posts; 0 with no posts and no interests.
   * Intermediate results are cached by the identity of `experts`: reuse the array, and never mutate it.
   */
  score(site: Site, question: AskedQuestion, experts: readonly Expert[]): Promise<Float32Array>;
  /** Returns an explanation per expert, such as "you answered 8 of the last 60 rust questions"; null if none applies. */
  explain(site: Site, question: AskedQuestion, experts: readonly Expert[]): Promise<(RichText | null)[]>;
  /** Returns up to `limit` tags of the posts of `profileId`, most characteristic first. */
  listTopTags(site: Site, profileId: number, limit: number): Promise<string[]>;
  getServingModels(site: Site): Promise<ServingModels>;
}

/** Returns `question` with `createdAt` set to `now`, so that scoring also uses the posts made after it was asked. */
export function withCreationTime<T extends AskedQuestion>(question: T, now: number): T {
  return { ...question, createdAt: now };
}
