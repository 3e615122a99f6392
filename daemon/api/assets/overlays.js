// What can cover the conversation: the drawer on a phone, dialogs, and the form that asks for a key.

import { find, showText } from "./dom.js";
import { messageOf } from "./format.js";

/** The sidebar, on a screen too narrow to show it beside the conversation. */
export class Drawer {
  isOpen = false;
  #menu = find("#menu", HTMLButtonElement);

  constructor() {
    this.#menu.addEventListener("click", () => {
      this.#set(true);
      find("#new-chat", HTMLElement).focus();
    });
    find("#scrim", HTMLElement).addEventListener("click", () => this.close());
    find("#sessions", HTMLElement).addEventListener("click", () => this.close());
    // The style sheet decides what is narrow, and shows the menu button only then.
    window.addEventListener("resize", () => {
      if (!this.#menu.offsetParent) this.close();
    });
  }

  close() {
    if (!this.isOpen) return;
    this.#set(false);
    this.#menu.focus();
  }

  /** @param {boolean} open */
  #set(open) {
    this.isOpen = open;
    this.#menu.setAttribute("aria-expanded", String(open));
    find("#app", HTMLElement).classList.toggle("drawer-open", open);
    find("#conversation", HTMLElement).inert = open;
  }
}

/**
 * Opens a dialog, and runs `action` when its form is submitted. If that fails, the dialog stays
 * open and says why.
 * @param {string} selector
 * @param {() => Promise<void>} action
 */
export function ask(selector, action) {
  const dialog = find(selector, HTMLDialogElement);
  const problem = find(".problem", HTMLElement, dialog);
  const submit = find("[type=submit]", HTMLButtonElement, dialog);
  // Handlers are assigned, not added, so that each opening replaces those of the last.
  find("[type=button]", HTMLButtonElement, dialog).onclick = () => dialog.close();
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await action();
      dialog.close();
    } catch (error) {
      showText(problem, messageOf(error));
    } finally {
      submit.disabled = false;
    }
  };
  showText(problem, "");
  dialog.showModal();
}

/** Takes the place of the whole page while the daemon wants a key. */
export class KeyForm {
  isOpen = false;
  #input = find("#key", HTMLInputElement);
  #error = find("#key-error", HTMLElement);

  /** @param {(key: string) => boolean} onKey Returns whether the text can be a key at all. */
  constructor(onKey) {
    find("#key-form", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      if (onKey(this.#input.value.trim())) return;
      showText(this.#error, "A key has no spaces or accented letters. Copy it again.");
    });
  }

  /** @param {boolean} refused Whether a key was tried. */
  open(refused) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    this.#set(true);
    showText(this.#error, refused ? "That key was not accepted." : "");
    this.#input.focus();
  }

  close() {
    this.#set(false);
    this.#input.value = "";
  }

  /** @param {boolean} open */
  #set(open) {
    this.isOpen = open;
    find("#unlock", HTMLElement).hidden = !open;
    find("#app", HTMLElement).hidden = open;
  }
}
