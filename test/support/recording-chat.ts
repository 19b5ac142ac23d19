import { type Chat, ChatError, type ChatFailure, type Destination, type Receipt } from '../../src/domain/chat.ts';
import type { Message } from '../../src/domain/message.ts';

interface SentMessage {
  to: Destination;
  key: string;
  /** The original message. */
  message: Message;
  /** The edited versions, oldest first. */
  edits: Message[];
}

/** An in-memory `Chat` that records sends and edits. */
export class RecordingChat implements Chat {
  readonly sentMessages: SentMessage[] = [];
  /** By destination id: the failure to inject into every send and edit. */
  readonly injectedFailures = new Map<string, ChatFailure>();

  listSentMessages(id: string) {
    return this.sentMessages.filter(({ to }) => to.id === id);
  }

  async send(to: Destination, message: Message, key: string) {
    this.#throwInjectedFailure(to.id);
    return { channelId: to.id, messageId: String(this.sentMessages.push({ to, key, message, edits: [] }) - 1) };
  }

  async edit({ channelId, messageId }: Receipt, message: Message) {
    this.#throwInjectedFailure(channelId);
    this.sentMessages[Number(messageId)].edits.push(message);
  }

  /** An injected failure never records the message, so there is none to find. */
  async findSent() {
    return undefined;
  }

  #throwInjectedFailure(id: string) {
    const failure = this.injectedFailures.get(id);
    if (failure) throw new ChatError(failure, `The chat service failed (${failure}).`);
  }
}
