// Events and cancellation. Targets form no tree, so nothing bubbles.

/** @typedef {((event: Event) => unknown) | {handleEvent(event: Event): unknown}} Callback */
/** @typedef {{type: string, callback: Callback, capture: boolean, once: boolean}} Listener */
/** @typedef {{capture?: boolean, once?: boolean, signal?: AbortSignal}} ListenerOptions */
/** @typedef {{target: EventTarget | null, active: boolean, halted: boolean}} Dispatch */

/** @type {(event: Event) => Dispatch} */
let dispatchOf;
/** @type {(signal: AbortSignal, reason: unknown) => void} */
let abortSignal;
const INTERNAL = Symbol();

export class Event {
  /** @type {Dispatch} */
  #dispatch = { target: null, active: false, halted: false };
  #prevented = false;

  static {
    dispatchOf = (event) => event.#dispatch;
  }

  /**
   * @param {string} type
   * @param {{bubbles?: boolean, cancelable?: boolean, composed?: boolean}} [init]
   */
  constructor(type, init) {
    if (arguments.length === 0) throw new TypeError("an Event needs a type");
    this.type = `${type}`;
    this.bubbles = Boolean(init?.bubbles);
    this.cancelable = Boolean(init?.cancelable);
    this.composed = Boolean(init?.composed);
    this.timeStamp = performance.now();
  }

  get target() { return this.#dispatch.target; }
  get currentTarget() { return this.#dispatch.active ? this.target : null; }
  get eventPhase() { return this.#dispatch.active ? 2 : 0; }
  get defaultPrevented() { return this.#prevented; }
  get [Symbol.toStringTag]() { return "Event"; }

  composedPath() { return this.#dispatch.active ? [this.target] : []; }
  preventDefault() { this.#prevented ||= this.cancelable; }
  stopPropagation() {}
  stopImmediatePropagation() { this.#dispatch.halted = true; }
}

/** @param {boolean | ListenerOptions | undefined} options */
const captures = (options) => Boolean(typeof options === "object" ? options?.capture : options);

export class EventTarget {
  /** @type {Set<Listener>} */
  #listeners = new Set();

  /** @param {string} type @param {Callback | null} callback @param {boolean} capture */
  #find(type, callback, capture) {
    return [...this.#listeners].find(
      (it) => it.type === `${type}` && it.callback === callback && it.capture === capture,
    );
  }

  /**
   * @param {string} type
   * @param {Callback | null} callback
   * @param {boolean | ListenerOptions} [options]
   */
  addEventListener(type, callback, options) {
    const { once, signal } = (typeof options === "object" && options) || {};
    const capture = captures(options);
    if (!callback || signal?.aborted || this.#find(type, callback, capture)) return;
    const listener = { type: `${type}`, callback, capture, once: Boolean(once) };
    this.#listeners.add(listener);
    signal?.addEventListener("abort", () => this.#listeners.delete(listener), { once: true });
  }

  /**
   * @param {string} type
   * @param {Callback | null} callback
   * @param {boolean | ListenerOptions} [options]
   */
  removeEventListener(type, callback, options) {
    const listener = this.#find(type, callback, captures(options));
    if (listener) this.#listeners.delete(listener);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    if (!(event instanceof Event)) throw new TypeError("expected an Event");
    const dispatch = dispatchOf(event);
    if (dispatch.active) {
      throw new DOMException("The event is already being dispatched", "InvalidStateError");
    }
    Object.assign(dispatch, { target: this, active: true });
    for (const listener of [...this.#listeners]) {
      if (dispatch.halted) break;
      if (listener.type !== event.type || !this.#listeners.has(listener)) continue;
      if (listener.once) this.#listeners.delete(listener);
      try {
        if (typeof listener.callback === "function") listener.callback.call(this, event);
        else listener.callback.handleEvent(event);
      } catch (error) {
        // The failure is the script's, uncaught; the dispatcher and other listeners go on.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
    Object.assign(dispatch, { active: false, halted: false });
    return !event.defaultPrevented;
  }

  get [Symbol.toStringTag]() { return "EventTarget"; }
}

export class AbortSignal extends EventTarget {
  /** @type {unknown} Undefined until the signal is aborted, and never afterwards. */
  #reason;
  /** @type {((event: Event) => unknown) | null} */
  #onabort = null;
  #callOnabort = (/** @type {Event} */ event) => this.#onabort?.(event);
  /** @type {AbortSignal[]} Signals made by `any` that follow this one. */
  #followers = [];

  static {
    abortSignal = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      // Every follower reads as aborted before the first listener runs.
      const reached = new Set([signal]);
      for (const each of reached) {
        if (each.aborted) {
          reached.delete(each);
          continue;
        }
        each.#reason = reason;
        for (const follower of each.#followers.splice(0)) {
          if (!follower.aborted) reached.add(follower);
        }
      }
      for (const each of reached) each.dispatchEvent(new Event("abort"));
    };
  }

  /** @param {symbol} key */
  constructor(key) {
    if (key !== INTERNAL) throw new TypeError("Illegal constructor");
    super();
  }

  /** @param {unknown} [reason] */
  static abort(reason) {
    const signal = new AbortSignal(INTERNAL);
    abortSignal(signal, reason);
    return signal;
  }

  /** @param {number} ms */
  static timeout(ms) {
    if (typeof ms !== "number") throw new TypeError("the delay must be a number");
    if (!Number.isInteger(ms) || ms < 0) throw new RangeError(`invalid delay: ${ms}`);
    const signal = new AbortSignal(INTERNAL);
    const message = "The operation was aborted due to timeout";
    setTimeout(() => abortSignal(signal, new DOMException(message, "TimeoutError")), ms);
    return signal;
  }

  /** @param {Iterable<AbortSignal>} signals */
  static any(signals) {
    const sources = [...signals];
    if (!sources.every((it) => it instanceof AbortSignal)) throw new TypeError("expected AbortSignals");
    const aborted = sources.find((it) => it.aborted);
    if (aborted) return AbortSignal.abort(aborted.reason);
    const signal = new AbortSignal(INTERNAL);
    for (const source of sources) source.#followers.push(signal);
    return signal;
  }

  get aborted() { return this.#reason !== undefined; }
  get reason() { return this.#reason; }
  get onabort() { return this.#onabort; }

  set onabort(handler) {
    this.#onabort = typeof handler === "function" ? handler : null;
    if (this.#onabort) this.addEventListener("abort", this.#callOnabort);
    else this.removeEventListener("abort", this.#callOnabort);
  }

  throwIfAborted() {
    if (this.aborted) throw this.#reason;
  }

  get [Symbol.toStringTag]() { return "AbortSignal"; }
}

export class AbortController {
  #signal = new AbortSignal(INTERNAL);

  get signal() { return this.#signal; }
  get [Symbol.toStringTag]() { return "AbortController"; }

  /** @param {unknown} [reason] */
  abort(reason) { abortSignal(this.#signal, reason); }
}
