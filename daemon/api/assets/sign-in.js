// The dialog in which the owner signs in. It is built here because two pages share it.

import { button, el, showText } from "./dom.js";
import { messageOf } from "./format.js";
import { getOwner, openSession } from "./owner.js";

/**
 * @param {string} id
 * @param {{type: string, autocomplete: string, inputMode?: string}} properties
 */
function field(id, properties) {
  return Object.assign(el("input"), { id, required: true }, properties);
}

export class SignIn {
  #purpose = el("p", "muted");
  #noOwner = el("p", "callout", "There is no owner yet. Run ", el("code", "", "roost owner set"));
  #passphrase = field("passphrase", { type: "password", autocomplete: "current-password" });
  #code = field("code", { type: "text", autocomplete: "one-time-code", inputMode: "numeric" });
  #codeLabel = el("label", "", "Code from your authenticator", this.#code);
  #error = el("p", "problem");
  #cancel = button("", "Cancel");
  #submit = el("button", "primary", "Sign in");
  #dialog = el("dialog", "card");
  /** @type {Promise<boolean> | null} */
  #outcome = null;
  /** @type {(signedIn: boolean) => void} */
  #resolve = () => {};

  constructor() {
    const heading = el("h2", "", "Sign in as the owner");
    heading.id = "sign-in-heading";
    const form = el(
      "form",
      "stack",
      heading,
      this.#purpose,
      this.#noOwner,
      el("label", "", "Passphrase", this.#passphrase),
      this.#codeLabel,
      this.#error,
      el("div", "actions", this.#cancel, this.#submit),
    );
    this.#noOwner.append(" on the machine that runs roost.");
    this.#noOwner.hidden = true;
    this.#wantCode(false);
    this.#error.id = "sign-in-error";
    this.#error.setAttribute("role", "alert");
    this.#dialog.id = "sign-in";
    this.#dialog.setAttribute("aria-labelledby", heading.id);
    this.#dialog.append(form);
    document.body.append(this.#dialog);

    form.addEventListener("submit", (event) => {
      event.preventDefault();
      void this.#try();
    });
    this.#cancel.addEventListener("click", () => this.#finish(false));
    // A browser closes a dialog on Escape, and does not always let a page prevent that.
    this.#dialog.addEventListener("close", () => {
      if (!this.isOpen || this.#dialog.open) return;
      if (this.#cancel.hidden) this.#dialog.showModal();
      else this.#finish(false);
    });
  }

  get isOpen() {
    return this.#outcome !== null;
  }

  /**
   * Opens the dialog. Calls made while it is open share its outcome.
   * @param {string} purpose
   * @param {{required?: boolean}} [options] `required` leaves no way out but to sign in.
   * @returns {Promise<boolean>} Whether the owner signed in.
   */
  ask(purpose, { required = false } = {}) {
    this.#outcome ??= new Promise((resolve) => {
      this.#resolve = resolve;
      this.#cancel.hidden = required;
      showText(this.#purpose, purpose);
      showText(this.#error, "");
      this.#dialog.showModal();
      this.#adapt().catch((error) => showText(this.#error, messageOf(error)));
    });
    return this.#outcome;
  }

  /** Asks for what the daemon wants at present. */
  async #adapt() {
    const { owner_set, totp } = await getOwner();
    this.#noOwner.hidden = owner_set;
    this.#wantCode(totp);
  }

  /** @param {boolean} wanted */
  #wantCode(wanted) {
    this.#codeLabel.hidden = this.#code.disabled = !wanted;
  }

  async #try() {
    const opening = this.#outcome;
    const code = this.#code.disabled ? undefined : this.#code.value.replace(/\s/g, "");
    this.#submit.disabled = true;
    showText(this.#error, "");
    try {
      await openSession({ passphrase: this.#passphrase.value, code });
      if (this.#outcome === opening) this.#finish(true);
    } catch (error) {
      showText(this.#error, messageOf(error));
      this.#passphrase.focus();
      this.#passphrase.select();
      // The owner may have been set, or given a code, since the dialog opened.
      this.#adapt().catch(() => {});
    } finally {
      this.#submit.disabled = false;
    }
  }

  /** @param {boolean} signedIn */
  #finish(signedIn) {
    this.#outcome = null;
    this.#passphrase.value = this.#code.value = "";
    this.#dialog.close();
    this.#resolve(signedIn);
  }
}
