// Where a message is written. Its text outlasts a reload, and comes back if it could not be sent.

import { fill, h } from "../dom.js";
import { bytes } from "../format.js";
import { action } from "../widgets.js";

const BASE64_GROWTH = 4 / 3;
const hasKeyboard = () => matchMedia("(hover: hover)").matches;
const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export class Composer {
  #files = [];
  #attached = h("div.row", { hidden: true });
  #problem = h("p.callout.bad", { role: "alert", hidden: true });
  #session;
  #attempt;

  constructor(session, picker, mostBytes, { onSend, onStop }) {
    Object.assign(this, { onSend, room: Math.floor(mostBytes / BASE64_GROWTH) - 100_000 });
    this.#session = session;
    const { text = "", attempt } = JSON.parse(sessionStorage.getItem(this.#key)) ?? {};
    this.#attempt = attempt;
    const report = (message) => this.#report(message);
    const onsubmit = action(() => this.#submit(), report);
    this.box = h("textarea", {
      rows: 1,
      value: text,
      "aria-label": "Message",
      "data-first": hasKeyboard(),
      oninput: () => this.#keep(),
      onkeydown: (event) => this.#press(event),
      onpaste: (event) => event.clipboardData.types.includes("text/plain") || this.#take(event, event.clipboardData),
    });
    const chooser = h("input", { type: "file", multiple: true, hidden: true });
    chooser.addEventListener("change", (event) => (this.#take(event, chooser), (chooser.value = "")));
    const attach = h("button.quiet", { type: "button", onclick: () => chooser.click() }, "Attach");
    const stop = action(async () => (this.focus(), onStop()), report);
    this.stop = h("button", { type: "button", hidden: true, "aria-keyshortcuts": "Escape", onclick: stop }, "Stop");
    const controls = h("div.controls", picker, attach, chooser, this.stop, h("button.primary", "Send"));
    this.element = h("form.composer", { onsubmit }, this.#problem, h("div.sheet", this.#attached, this.box, controls));
    /** Attributes for an element on which files may be dropped. */
    this.dropping = {
      ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
      ondrop: (event) => this.#take(event, event.dataTransfer),
    };
  }

  set session(session) {
    sessionStorage.removeItem(this.#key);
    this.#session = session;
  }

  show({ agent, isWorking }) {
    this.stop.hidden = !isWorking;
    this.box.placeholder = isWorking ? "Add something while it works" : `Message ${agent}`;
  }

  /** On a phone it would bring up the keyboard. */
  focus() {
    if (hasKeyboard()) this.box.focus();
  }

  get #key() {
    return `patternry-message-${this.#session}`;
  }

  #keep() {
    sessionStorage.setItem(this.#key, JSON.stringify({ text: this.box.value, attempt: this.#attempt }));
  }

  #report(message) {
    Object.assign(this.#problem, { textContent: message, hidden: !message });
  }

  #press(event) {
    if (event.isComposing) return;
    if (event.key === "Escape" && !this.stop.hidden) this.stop.click();
    if (event.key !== "Enter" || event.shiftKey || !(hasKeyboard() || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    this.element.requestSubmit();
  }

  #take(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    const all = [...this.#files, ...files];
    if (all.reduce((sum, { size }) => sum + size, 0) > this.room)
      return this.#report(`A message's files may have ${bytes(this.room)} together, so nothing was added.`);
    this.#report("");
    this.#attach(all);
  }

  #attach(files) {
    this.#files = files;
    const remove = (file) => (this.#attach(files.filter((each) => each !== file)), this.focus());
    const chip = (file) =>
      h(
        "span.chip",
        h("span.clip", file.name),
        h("button.quiet", { type: "button", "aria-label": `Remove ${file.name}`, onclick: () => remove(file) }, "×"),
      );
    fill(this.#attached, files.map(chip)).hidden = !files.length;
  }

  /** A message that is sent again keeps its id, so it starts one run even if only the reply was lost. */
  async #submit() {
    const [text, files] = [this.box.value, this.#files];
    if (!text.trim() && !files.length) return;
    const about = JSON.stringify([text, files.map(({ name, size }) => [name, size])]);
    if (this.#attempt?.about !== about) this.#attempt = { about, id: newId() };
    this.#keep();
    this.box.value = "";
    this.#attach([]);
    this.#report("");
    this.focus();
    try {
      await this.onSend({ id: this.#attempt.id, text, files: await Promise.all(files.map(encoded)) });
      this.#attempt = null;
    } catch (error) {
      this.box.value = [text, this.box.value].filter(Boolean).join("\n");
      this.#attach([...files, ...this.#files]);
      throw error;
    } finally {
      this.#keep();
    }
  }
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, content: reader.result.split(";base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}
