import { WEEK } from '../core/time.ts';
import { notifyOperatorOnce } from '../delivery/alerts.ts';
import type { Scorer } from '../domain/scoring.ts';
import type { MatchingDeps } from './deps.ts';

/**
 * Wraps `scorer` so that a failure yields zero scores and null explanations, and blocks neither follows nor later
 * questions. It logs each failure, and notifies the operator at most once a week.
 */
export function withScoringFallback(
  scorer: Scorer,
  deps: Pick<MatchingDeps, 'settings' | 'store' | 'clock' | 'logger'>,
): Scorer {
  const catchFailure = <Result>(promise: Promise<Result>, createFallback: () => Result): Promise<Result> =>
    promise.catch((error: unknown) => {
      deps.logger.error({ err: error }, 'Scoring failed');
      const text = 'A question could not be scored, so it went to followers only. The log has the cause.';
      notifyOperatorOnce(deps, `scoring.${Math.floor(deps.clock.now() / WEEK)}`, { text });
      return createFallback();
    });
  return {
    score: (site, question, experts) =>
      catchFailure(scorer.score(site, question, experts), () => new Float32Array(experts.length)),
    explain: (site, question, experts) =>
      catchFailure(scorer.explain(site, question, experts), () => experts.map(() => null)),
    listTopTags: (...args) => scorer.listTopTags(...args),
    getServingModels: (site) => scorer.getServingModels(site),
  };
}
