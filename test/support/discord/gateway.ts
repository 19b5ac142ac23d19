import { randomUUID } from 'node:crypto';
import type { Server } from 'node:http';
import { type WebSocket, WebSocketServer } from 'ws';
import { BOT_ID, type DiscordState, TOKEN, toGuildJson, toUserJson } from './state.ts';

interface Session {
  id: string;
  shardId: number;
  socket?: WebSocket;
  /** Every serialized event of the session, for replay on resume. */
  events: string[];
}

/** A fake Discord gateway. A resumed session replays missed events; a new session does not. */
export class Gateway {
  url = '';
  shardCount = 1;
  readonly identifyPayloads: { intents: number; shard: [number, number] }[] = [];
  /** If set, each identify is rejected with this close code. */
  identifyCloseCode?: number;
  /** If set, new connections are rejected with a TCP reset or with this HTTP status. */
  outage?: 'reset' | 503;
  /** The number of connection attempts, including rejected ones. */
  attemptCount = 0;
  /** Sessions by shard id. */
  readonly #sessions = new Map<number, Session>();
  readonly #webSocketServer: WebSocketServer;

  readonly #state: DiscordState;

  constructor(server: Server, state: DiscordState) {
    this.#state = state;
    const verifyClient = ({ req: request }, accept) => {
      this.attemptCount++;
      if (this.outage === 'reset') request.socket.resetAndDestroy();
      else accept(!this.outage, this.outage);
    };
    this.#webSocketServer = new WebSocketServer({ server, verifyClient }).on('connection', (socket) => {
      socket.on('error', () => {}).on('message', (frame) => this.#onFrame(socket, JSON.parse(String(frame))));
      socket.send(JSON.stringify({ op: 10, d: { heartbeat_interval: 41_250 } }));
    });
  }

  dispatch(type: string, data: unknown, session = this.#sessions.get(0)) {
    if (!session) return;
    session.events.push(JSON.stringify({ op: 0, t: type, s: session.events.length + 1, d: data }));
    session.socket?.send(session.events.at(-1)!);
  }

  /** Closes every connection with `code`. Without `code`, terminates them as a network failure would. */
  dropConnections(code?: number) {
    for (const socket of this.#webSocketServer.clients) code ? socket.close(code) : socket.terminate();
  }

  #onFrame(socket: WebSocket, { op: opcode, d: data }) {
    if (opcode === 1) socket.send(JSON.stringify({ op: 11 }));
    else if (data.token !== TOKEN) socket.close(4004);
    else if (opcode === 2) this.#handleIdentify(socket, data);
    else if (opcode === 6) this.#handleResume(socket, data);
  }

  #handleIdentify(socket: WebSocket, { intents, shard }) {
    this.identifyPayloads.push({ intents, shard });
    if (this.identifyCloseCode) return socket.close(this.identifyCloseCode);
    const session = { id: randomUUID(), shardId: shard[0], socket, events: [] };
    this.#sessions.set(session.shardId, session);
    const guilds = [...this.#state.guilds.values()].filter(
      ({ id, hasBot }) => hasBot && Number(BigInt(id) >> 22n) % shard[1] === shard[0],
    );
    const readyData = {
      user: toUserJson(BOT_ID),
      guilds: guilds.map(({ id }) => ({ id, unavailable: true })),
      shard,
      session_id: session.id,
      resume_gateway_url: this.url,
      application: { id: BOT_ID },
    };
    this.dispatch('READY', readyData, session);
    for (const guild of guilds) this.dispatch('GUILD_CREATE', toGuildJson(guild), session);
  }

  #handleResume(socket: WebSocket, { session_id: sessionId, seq: sequenceNumber }) {
    const session = [...this.#sessions.values()].find(({ id }) => id === sessionId);
    if (!session) return socket.send(JSON.stringify({ op: 9, d: false }));
    session.socket = socket;
    for (const event of session.events.slice(sequenceNumber)) socket.send(event);
    this.dispatch('RESUMED', {}, session);
  }
}
