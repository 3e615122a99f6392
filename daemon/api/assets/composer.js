// The message box and its attachments. Nothing leaves it until the daemon has accepted it.

/** @import { ImageUpload } from "./api.js" */
import { el, find, isComposing, showText } from "./dom.js";
import { messageOf } from "./format.js";
import { mountPrefix } from "./route.js";
import { stored } from "./storage.js";

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function readDataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result)));
    reader.addEventListener("error", () => reject(new Error(`${file.name} could not be read.`)));
    reader.readAsDataURL(file);
  });
}

export class Composer {
  #form = find("#composer", HTMLFormElement);
  #text = find("#message", HTMLTextAreaElement);
  #send = find("#send", HTMLButtonElement);
  #files = find("#files", HTMLInputElement);
  #previews = find("#attachments", HTMLElement);
  #error = find("#composer-error", HTMLElement);
  #saved = stored("sessionStorage", `roost.unsent${mountPrefix}`);
  /** @type {Map<HTMLElement, ImageUpload>} Each attachment, by its preview. */
  #images = new Map();
  /** Settles when every file chosen so far has been read. */
  #reading = Promise.resolve();
  #sending = false;
  #sendAgain = false;
  #onSend;

  /** @param {(text: string, images: ImageUpload[]) => Promise<void>} onSend Rejects if not sent. */
  constructor(onSend) {
    this.#onSend = onSend;
    this.#text.value ||= this.#saved.get();
    this.#changed();

    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.focus();
      void this.#submit();
    });
    this.#text.addEventListener("input", () => this.#changed());
    this.#text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
      event.preventDefault();
      void this.#submit();
    });
    window.addEventListener("resize", () => this.#fit());

    find("#attach", HTMLButtonElement).addEventListener("click", () => this.#files.click());
    this.#files.addEventListener("change", () => {
      this.#attach(this.#files.files);
      this.#files.value = "";
    });
    this.#text.addEventListener("paste", (event) => {
      const pasted = event.clipboardData;
      // Office programs put a picture of the selection beside its text; the text is what is meant.
      if (!pasted?.files.length || pasted.types.includes("text/rtf")) return;
      event.preventDefault();
      this.#attach(pasted.files);
    });
    window.addEventListener("dragover", (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    });
    window.addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#attach(event.dataTransfer.files);
    });
  }

  focus() {
    this.#text.focus();
  }

  /** @param {string} text Empty to clear the error. */
  showError(text) {
    showText(this.#error, text);
  }

  async #submit() {
    if (this.#sending) {
      this.#sendAgain = true;
      return;
    }
    this.#sending = true;
    this.#sendAgain = false;
    try {
      await this.#reading;
      if (!this.#isEmpty()) await this.#deliver();
    } catch (error) {
      this.#sendAgain = false;
      this.showError(`Not sent. ${messageOf(error)}`);
    }
    this.#sending = false;
    this.#changed();
    if (this.#sendAgain) await this.#submit();
  }

  async #deliver() {
    const text = this.#text.value;
    const images = new Map(this.#images);
    this.showError("");
    this.#changed();
    await this.#onSend(text, [...images.values()]);
    // Whatever was typed or attached in the meantime stays.
    if (this.#text.value.startsWith(text)) this.#text.value = this.#text.value.slice(text.length);
    for (const preview of images.keys()) this.#detach(preview);
  }

  /** @param {FileList | null} files */
  #attach(files) {
    this.showError("");
    for (const file of files ?? []) {
      this.#reading = this.#reading
        .then(() => this.#addImage(file))
        .catch((error) => this.showError(messageOf(error)));
    }
  }

  /** @param {File} file */
  async #addImage(file) {
    if (!this.#files.accept.split(",").includes(file.type) || file.size === 0) {
      throw new Error(`${file.name} was not attached: use a PNG, JPEG, GIF or WebP image.`);
    }
    const url = await readDataUrl(file);
    const image = el("img");
    image.src = url;
    image.alt = file.name;
    const remove = el("button", "", "×");
    remove.type = "button";
    remove.setAttribute("aria-label", `Remove ${file.name}`);
    const preview = el("li", "", image, remove);
    remove.addEventListener("click", () => {
      this.#detach(preview);
      this.focus();
    });
    this.#previews.append(preview);
    this.#images.set(preview, { mimeType: file.type, data: url.slice(url.indexOf(",") + 1) });
    this.#changed();
  }

  /** @param {HTMLElement} preview */
  #detach(preview) {
    preview.remove();
    this.#images.delete(preview);
    this.#changed();
  }

  #isEmpty() {
    return !this.#text.value.trim() && this.#images.size === 0;
  }

  #changed() {
    this.#saved.set(this.#text.value);
    this.#send.disabled = this.#isEmpty();
    this.#form.setAttribute("aria-busy", String(this.#sending));
    this.#fit();
  }

  /** Sizes the box to its text. The form is held meanwhile, or the transcript would jump. */
  #fit() {
    this.#form.style.minHeight = `${this.#form.offsetHeight}px`;
    this.#text.style.height = "auto";
    this.#text.style.height = `${this.#text.scrollHeight}px`;
    this.#form.style.minHeight = "";
  }
}
