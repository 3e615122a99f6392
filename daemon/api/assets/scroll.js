// Keeps the end of the transcript in view, but only for a reader who is already there.

const NEAR_END_PX = 32;

export class Scroller {
  #viewport;
  #latest;
  #following = true;
  #lastTop = 0;

  /**
   * @param {HTMLElement} viewport
   * @param {HTMLElement} content
   * @param {HTMLButtonElement} latest Offered to a reader who has scrolled away from the end.
   */
  constructor(viewport, content, latest) {
    this.#viewport = viewport;
    this.#latest = latest;
    const resized = new ResizeObserver(() => {
      this.#observe();
      if (this.#following) this.toEnd();
    });
    resized.observe(viewport);
    resized.observe(content);
    viewport.addEventListener("scroll", () => this.#observe(), { passive: true });
    latest.addEventListener("click", () => this.toEnd());
    // What the reader unfolds must not be scrolled away from under them.
    content.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("summary")) this.#following = false;
    });
  }

  toEnd() {
    this.#viewport.scrollTop = this.#viewport.scrollHeight;
    this.#observe();
  }

  #observe() {
    const { scrollTop, scrollHeight, clientHeight } = this.#viewport;
    // Growing content also moves the end away, so only an upward scroll stops the following.
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) this.#following = true;
    else if (scrollTop < this.#lastTop) this.#following = false;
    this.#lastTop = scrollTop;
    this.#latest.hidden = this.#following;
  }
}
