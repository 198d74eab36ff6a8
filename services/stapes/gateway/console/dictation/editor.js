// Renders a document as a plain textarea over a highlighted copy of its text.

import { createElement } from "../dom.js";
import { findFields } from "./commands.js";

export class Editor {
  #interim = "";

  /** Binds `doc` to `element`. Calls `onChange` after the user edits or moves the cursor. */
  constructor(element, doc, onChange) {
    Object.assign(this, { doc, onChange });
    this.overlay = element.querySelector(".overlay");
    this.textarea = element.querySelector("textarea");
    this.textarea.oninput = () => {
      doc.applyTyping(this.textarea.value, this.textarea.selectionEnd);
      onChange();
    };
    // The browser's native undo stack does not include dictated text.
    this.textarea.addEventListener("keydown", (event) => {
      const key = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
      if (key !== "z" && key !== "y") return;
      event.preventDefault();
      if (key === "y" || event.shiftKey) doc.redoEdit();
      else doc.undoEdit();
      onChange();
    });
    this.textarea.addEventListener("selectionchange", () => this.syncSelection());
  }

  syncSelection() {
    const { selectionStart: start, selectionEnd: end } = this.textarea;
    if (start === this.doc.selection.start && end === this.doc.selection.end) return;
    this.doc.setSelection(start, end);
    this.onChange();
  }

  /** Sets the inline interim to `text` and returns true if the cursor is at the end of the text. */
  showInterim(text) {
    const isAtEnd = this.doc.selection.start === this.doc.text.length;
    this.#interim = isAtEnd ? text : "";
    return isAtEnd;
  }

  renderDocument() {
    const { textarea, doc } = this;
    const { text, selection, words } = doc.state;
    if (textarea.value !== text) textarea.value = text;
    if (textarea.selectionStart !== selection.start || textarea.selectionEnd !== selection.end) {
      textarea.setSelectionRange(selection.start, selection.end);
    }
    const highlights = [
      ...words.map((span) => ({ ...span, name: span.word.flag })).filter(({ name }) => name),
      ...findFields(text).map((span) => ({ ...span, name: "field" })),
      { ...selection, name: "selected" },
    ];
    const edges = highlights.flatMap(({ start, end }) => [start, end]);
    const boundaries = [...new Set([0, ...edges, text.length])].sort((a, b) => a - b);
    const spans = boundaries.flatMap((offset, index) => {
      const covering = highlights.filter(({ start, end }) => start <= offset && offset < end);
      const selector = ["span", ...covering.map(({ name }) => name)].join(".");
      const cursor = offset === selection.end ? [createElement("span.cursor")] : [];
      return [...cursor, createElement(selector, text.slice(offset, boundaries[index + 1]))];
    });
    const interim = createElement("span.interim", this.#interim);
    this.overlay.replaceChildren(...spans, interim, "\n");
    textarea.classList.toggle("has-interim", Boolean(this.#interim));
  }

  scrollToCursor() {
    this.overlay.querySelector(".cursor").scrollIntoView({ block: "nearest" });
  }
}
