// Server-sent events over fetch, since EventSource cannot send a key, with reconnection.

const FIRST_DELAY_MS = 250;
const MAX_DELAY_MS = 5000;

/**
 * Calls `onData` with the data of each whole event, until the response ends.
 * @param {Response} response
 * @param {(data: string) => void} onData
 */
async function readEvents(response, onData) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  /** @type {string[]} */
  let data = [];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    // Only new text is searched, so a line that spans many chunks is scanned once.
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) {
        data.push(line.slice("data:".length));
      } else if ((line === "" || line === "\r") && data.length > 0) {
        onData(data.join("\n"));
        data = [];
      }
    }
  }
}

/**
 * @template Event
 * @typedef {object} StreamOptions
 * @property {(signal: AbortSignal) => Promise<Response>} open Called for each connection.
 * @property {(event: Event) => void} onEvent
 * @property {() => void} onConnect The first event of a connection has arrived.
 * @property {(error: unknown) => void} onBreak The stream will retry unless it is stopped.
 */

/**
 * A stream of JSON events that keeps reconnecting between `start` and `stop`.
 * @template Event
 */
export class Stream {
  /** Whether the last connection failed and no other has delivered an event since. */
  broken = false;
  #options;
  #delay = FIRST_DELAY_MS;
  #retry = 0;
  /** @type {AbortController | null} */
  #connection = null;

  /** @param {StreamOptions<Event>} options */
  constructor(options) {
    this.#options = options;
  }

  /** Connects at once, unless there is a connection already. */
  start() {
    clearTimeout(this.#retry);
    if (!this.#connection) void this.#connect();
  }

  stop() {
    clearTimeout(this.#retry);
    this.#connection?.abort();
    this.#connection = null;
  }

  async #connect() {
    const { signal } = (this.#connection = new AbortController());
    let connected = false;
    /** @type {unknown} */
    let failure = null;
    try {
      await readEvents(await this.#options.open(signal), (data) => {
        if (signal.aborted) return;
        const event = JSON.parse(data);
        if (!connected) {
          connected = true;
          this.broken = false;
          this.#delay = FIRST_DELAY_MS;
          this.#options.onConnect();
        }
        this.#options.onEvent(event);
      });
    } catch (error) {
      failure = error;
    }
    if (signal.aborted) return;

    this.stop();
    this.broken = true;
    this.#retry = setTimeout(() => this.start(), this.#delay);
    this.#delay = Math.min(this.#delay * 2, MAX_DELAY_MS);
    this.#options.onBreak(failure);
  }
}
