// The Dictate tab.

import { Alerts } from "../alerts.js";
import { createButton, copyText, downloadText, createElement } from "../dom.js";
import { LANGUAGES } from "../languages.js";
import { getProfile } from "../profile.js";
import { DictationProtocol } from "../live/protocols.js";
import { Recorder } from "../live/recorder.js";
import { playWord, describeFlag, renderWordCard } from "../word_card.js";
import { COMMANDS } from "./commands.js";
import { TextDocument } from "./document.js";
import { Editor } from "./editor.js";
import { adjustTokens, insertFinal } from "./insertion.js";

const SHORTCUT_HINT = "F2 starts and stops the microphone. Alt+P plays the word at the cursor.";

export class DictationView {
  doc = new TextDocument();
  #savedText = "";
  #stream = null; // the protocol, audio and templates of the dictation in progress
  #rendered = {};

  constructor(panel, getLanguage) {
    this.getLanguage = getLanguage;
    this.findElement = (className) => panel.querySelector(`.${className}`);
    this.alerts = new Alerts(this.findElement("alerts"));
    this.recorder = new Recorder(this.findElement("recorder"), "Dictate", this);
    this.editor = new Editor(this.findElement("editor"), this.doc, () => this.#renderView());
    const { textarea } = this.editor;
    textarea.onclick = () => {
      // A click in the empty space after a line only moves the cursor.
      const isInLine = /[^\n]/.test(textarea.value.charAt(textarea.selectionStart));
      if (isInLine && textarea.selectionStart === textarea.selectionEnd) this.#playWordAtCursor();
    };
    textarea.addEventListener("keydown", (event) => {
      if (!event.altKey || event.code !== "KeyP") return;
      event.preventDefault();
      this.#playWordAtCursor();
    });
    this.findElement("copy").onclick = async ({ target }) => {
      const { text } = this.doc;
      await copyText(text, target);
      this.#savedText = text;
    };
    this.findElement("save").onclick = () =>
      downloadText("dictation.txt", (this.#savedText = this.doc.text));
    this.findElement("clear").onclick = () => this.#clearText();
    this.finishStream();
  }

  get hasUnsavedWork() {
    const { text } = this.doc;
    return this.recorder.hasUnsavedWork || (text.trim() !== "" && text !== this.#savedText);
  }

  refreshView() {
    const { commandHints, templateHint, templates } = LANGUAGES[this.getLanguage()];
    const templateHints = Object.keys(templates).map((name) => templateHint.replace("…", name));
    const items = [...commandHints, ...templateHints].map((hint) => createElement("li", hint));
    this.findElement("phrases").replaceChildren(...items);
    this.findElement("phrases").lang = this.editor.textarea.lang = this.getLanguage();
  }

  startStream(audio) {
    const language = this.getLanguage();
    const { templates } = LANGUAGES[language];
    const commands = { standard: { templates: Object.keys(templates) } };
    const config = { language, commands, profile: getProfile() };
    const protocol = new DictationProtocol(config, this.#textBeforeCursor, audio);
    this.#stream = { protocol, audio, templates };
    this.editor.textarea.focus();
    return protocol;
  }

  handleResponse({ segment, event }) {
    const { protocol, audio } = this.#stream;
    this.editor.syncSelection();
    if (segment?.isFinal) {
      insertFinal(this.doc, segment, protocol.textBefore, audio);
      this.#showInterim("");
    } else if (segment) {
      const tokens = adjustTokens(segment, protocol.textBefore, this.#textBeforeCursor);
      const formatToken = ({ spaceBefore, text }) => (spaceBefore ? " " : "") + text;
      this.#showInterim(tokens.map(formatToken).join(""));
    } else if (event?.command) {
      this.#executeCommand(event.command);
    } else {
      if (event) this.alerts.showEvent(event);
      return;
    }
    this.#renderView({ isSpoken: true });
    this.editor.scrollToCursor();
  }

  finishStream() {
    this.#rendered = {};
    this.#showInterim("");
    this.#renderView({ isSpoken: true });
  }

  get #textBeforeCursor() {
    return this.doc.text.slice(0, this.doc.selection.start);
  }

  #executeCommand({ id, slots, verbatim }) {
    this.alerts.hideAlert("command");
    this.findElement("footer").replaceChildren("Command: ", createElement("strong", verbatim));
    if (id === "stop_listening") this.recorder.stop();
    if (!COMMANDS[id](this.doc, slots, this.#stream.templates)) {
      this.alerts.showAlert("command", `“${verbatim}”`, "There was nothing to act on.");
    }
  }

  #showInterim(text) {
    const isInline = this.editor.showInterim(text);
    const interim = createElement("span.interim", text);
    this.findElement("footer").replaceChildren(isInline || !text ? SHORTCUT_HINT : interim);
  }

  #clearText() {
    this.doc.replaceSpan({ start: 0, end: this.doc.text.length }, "");
    this.findElement("footer").replaceChildren("Cleared. Ctrl+Z brings the text back.");
    this.#renderView();
    this.editor.textarea.focus();
  }

  #playWordAtCursor() {
    const span = this.doc.findWordSpan(this.editor.textarea.selectionStart);
    if (span) playWord(span.word);
  }

  /** Renders the editor, and rebuilds each side card only if its content has changed. */
  #renderView({ isSpoken = false } = {}) {
    const { text, selection, words } = this.doc.state;
    this.editor.renderDocument();
    for (const name of ["copy", "save", "clear"]) this.findElement(name).disabled = !text;
    // The card shows the word that the user moved to, not each dictated word.
    const word = (!isSpoken && this.doc.findWordSpan(selection.start)?.word) || null;
    if (word !== this.#rendered.word) renderWordCard(this.findElement("word"), word);
    if (words !== this.#rendered.words) {
      const items = words.filter(({ word }) => word.flag).map(this.#renderFlaggedWord, this);
      this.findElement("checks").replaceChildren(...items);
    }
    this.#rendered = { word, words };
  }

  #renderFlaggedWord({ start, end, word }) {
    const selectWord = () => {
      this.doc.selectCorrectionSpan({ start, end });
      this.#renderView();
      this.editor.scrollToCursor();
      playWord(word);
    };
    const item = createButton(createElement(`span.${word.flag}`, word.text), selectWord, "row");
    item.append(createElement("span.muted", describeFlag(word)));
    return createElement("li", item);
  }
}
