import { randomUUID } from 'node:crypto';
import { redactSecrets } from '../config/logger.ts';
import { MINUTE } from '../core/time.ts';
import { flattenRichText, type Message } from '../domain/message.ts';
import type { Store } from '../store/store.ts';
import type { DeliveryDeps } from './deps.ts';

type AlertDeps = Pick<DeliveryDeps, 'settings' | 'store' | 'clock' | 'logger'>;

const COMPONENT_NAMES = {
  polling: 'Polling Stack Exchange',
  matching: 'Matching questions',
  delivery: 'Delivering messages',
  training: 'Training',
  sync: 'Refreshing histories and tags',
  maintenance: 'Daily maintenance',
};
export type Component = keyof typeof COMPONENT_NAMES;

/** The minimum interval between the first and latest consecutive failures at which an outage is reported. */
const ALERT_THRESHOLD_SECONDS = 15 * MINUTE;
/** Higher than the outbox priority of any question. */
const ALERT_PRIORITY = 1_000_000;
const MAX_UNADDRESSED_ALERTS = 100;

const OPERATOR_KEY = 'host';
const UNADDRESSED_ALERTS_KEY = 'alerts.unaddressed';
const PROBLEM_KEY_PREFIX = 'problem.';

/** Persisted as JSON in the `state` table. */
interface Outage {
  /** The timestamp of the first failure. */
  since: number;
  alerted: boolean;
}

/** An alert that was raised while the operator's id was unknown. */
interface UnaddressedAlert {
  key: string;
  message: Message;
  raisedAt: number;
}

/** Sets the recipient of alerts, and enqueues the unaddressed alerts. An undefined `id` unsets the recipient. */
export function setOperatorId(store: Store, id: string | undefined): void {
  if (id === undefined) {
    store.state.delete(OPERATOR_KEY);
    return;
  }
  store.transaction(() => {
    store.state.set(OPERATOR_KEY, id);
    for (const alert of listUnaddressedAlerts(store)) addToOutbox(store, id, alert);
    store.state.delete(UNADDRESSED_ALERTS_KEY);
  });
}

export function getOperatorId({ store, settings }: Pick<DeliveryDeps, 'settings' | 'store'>): string | undefined {
  return store.state.get<string>(OPERATOR_KEY) ?? settings.operatorId;
}

export function listUnaddressedAlerts(store: Store): UnaddressedAlert[] {
  return store.state.get<UnaddressedAlert[]>(UNADDRESSED_ALERTS_KEY) ?? [];
}

/** Returns the description of each problem and outage that any process has reported and not cleared. */
export function listReportedProblems(store: Store): string[] {
  return store.state.listByPrefix<string>(PROBLEM_KEY_PREFIX);
}

/**
 * Records a persistent problem under `key`, or clears it if `description` is null. `description` states the cause and
 * the fix. The operator is alerted once per occurrence, and `/health` and `doctor` report it until it is cleared.
 */
export function reportProblem(deps: AlertDeps, key: string, description: string | null): void {
  const { store, logger, settings } = deps;
  const stateKey = PROBLEM_KEY_PREFIX + key;
  const storedDescription = store.state.get<string>(stateKey);
  if (description === null) {
    if (storedDescription === undefined) return;
    logger.info(`Problem cleared: ${storedDescription}`);
    store.state.delete(stateKey);
    return;
  }
  const text = redactSecrets(description, settings);
  if (text === storedDescription) return;
  if (storedDescription === undefined) logger.error(text);
  store.transaction(() => {
    store.state.set(stateKey, text);
    if (storedDescription === undefined) enqueueAlert(deps, `problem:${randomUUID()}`, { text });
  });
}

/**
 * Records the result of one pass of `component`: the cause of its `failure`, or null for a success. The operator gets
 * one alert after `ALERT_THRESHOLD_SECONDS` of failures, and one notice on recovery.
 */
export function reportHealth(deps: AlertDeps, component: Component, failure: string | null): void {
  const { store, clock, logger, settings } = deps;
  const outageKey = `outage.${component}`;
  const problemKey = PROBLEM_KEY_PREFIX + outageKey;
  const outage = store.state.get<Outage>(outageKey);
  const componentName = COMPONENT_NAMES[component];
  if (failure === null) {
    if (!outage) return;
    if (outage.alerted) logger.info(`${componentName} works again.`);
    store.transaction(() => {
      store.state.delete(outageKey);
      store.state.delete(problemKey);
      if (!outage.alerted) return;
      const text = [{ bold: `${componentName} works again.` }, ' It began to fail ', { time: outage.since }, '.'];
      enqueueAlert(deps, `recovered:${component}:${outage.since}`, { text });
    });
  } else if (!outage || (!outage.alerted && outage.since > clock.now())) {
    store.state.set(outageKey, { since: clock.now(), alerted: false });
  } else if (outage.alerted || clock.now() - outage.since >= ALERT_THRESHOLD_SECONDS) {
    const cause = redactSecrets(failure, settings);
    const description = `${componentName} keeps failing. ${cause}`;
    if (store.state.get(problemKey) === description) return;
    // Logged before the write, which fails too if the disk is the cause.
    if (!outage.alerted) logger.error(description);
    store.transaction(() => {
      store.state.set(problemKey, description);
      if (outage.alerted) return;
      store.state.set(outageKey, { ...outage, alerted: true });
      const text = [{ bold: `${componentName} keeps failing.` }, ' It began ', { time: outage.since }, '.\n', cause];
      enqueueAlert(deps, `failing:${component}:${outage.since}`, { text });
    });
  }
}

/** Logs `message` and sends it to the operator, once for each `key`. */
export function notifyOperatorOnce(deps: AlertDeps, key: string, message: Message): void {
  const { store, logger } = deps;
  const stateKey = `told.${key}`;
  if (store.state.get(stateKey)) return;
  const fragments = flattenRichText(message.text ?? []).flatMap((span) =>
    typeof span === 'string' ? span : Object.values(span).join(' '),
  );
  logger.warn(fragments.join(''));
  store.transaction(() => {
    store.state.set(stateKey, true);
    enqueueAlert(deps, `once:${key}`, message);
  });
}

function enqueueAlert(deps: AlertDeps, key: string, message: Message): void {
  const { store, clock } = deps;
  const alert = { key, message, raisedAt: clock.now() };
  const operatorId = getOperatorId(deps);
  if (operatorId) addToOutbox(store, operatorId, alert);
  else store.state.set(UNADDRESSED_ALERTS_KEY, [...listUnaddressedAlerts(store), alert].slice(-MAX_UNADDRESSED_ALERTS));
}

function addToOutbox(store: Store, operatorId: string, { key, message, raisedAt }: UnaddressedAlert): void {
  const to = { kind: 'person', id: operatorId } as const;
  store.outbox.add({ key: `host:${key}`, kind: 'send', to, message, priority: ALERT_PRIORITY }, raisedAt);
}
