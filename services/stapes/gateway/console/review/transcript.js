// A transcript by speaker. It is one tab stop: the arrow keys move through its words.

import { createElement } from "../dom.js";
import { formatTime, parseSeconds } from "../time.js";
import { buildWord } from "../word.js";
import { playWord, describeFlag, renderWordCard } from "../word_card.js";

const COLOR_COUNT = 6; // as in text.css
const AUTOSCROLL_PIXELS = 120;

const formatSpeaker = (speaker) => speaker.replace(/^S(\d+)$/, "Speaker $1") || "Speaker";

export class TranscriptView {
  #words = new WeakMap(); // by element
  #focusedWord = null;
  #interim = createElement("p.interim");

  constructor(element, card) {
    Object.assign(this, { element, card });
    element.onclick = ({ target }) => this.#words.has(target) && this.#focusWord(target, true);
    element.onkeydown = (event) => this.#handleKeyDown(event);
    this.showSegments([]);
  }

  get text() {
    const elements = [...this.element.querySelectorAll(".turn")];
    const formatTurn = ({ firstChild: header, lastChild: body }) =>
      `${header.firstChild.textContent}: ${body.textContent.trim()}`;
    return elements.map(formatTurn).join("\n");
  }

  showSegments(segments, source) {
    Object.assign(this, { source, segments: [] });
    this.#focusedWord = null;
    this.element.replaceChildren();
    renderWordCard(this.card, null);
    for (const segment of segments) this.#appendFinal(segment);
  }

  /** Adds `segment`, and scrolls to the end if the view is within `AUTOSCROLL_PIXELS` of it. */
  addSegment(segment) {
    const page = this.element.parentElement;
    const isAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < AUTOSCROLL_PIXELS;
    this.#interim.remove();
    if (segment.isFinal) this.#appendFinal(segment);
    else this.element.append(Object.assign(this.#interim, { textContent: segment.text }));
    if (isAtEnd) page.scrollTop = page.scrollHeight;
  }

  relabelSpeakers(speakers) {
    for (const segment of this.segments) segment.speaker = speakers[segment.id] ?? segment.speaker;
    this.showSegments(this.segments, this.source);
  }

  /** Highlights the segments whose id is in `ids`, and scrolls to the earliest of them. */
  highlightSegments(ids) {
    for (const segment of this.element.querySelectorAll(".segment")) {
      segment.classList.toggle("cited", ids.includes(Number(segment.dataset.id)));
    }
    this.element.querySelector(".cited")?.scrollIntoView({ block: "nearest" });
  }

  #appendFinal(segment) {
    if (!segment.text) return;
    const isNewTurn = segment.speaker !== this.segments.at(-1)?.speaker;
    if (isNewTurn) this.element.append(createTurn(segment));
    this.segments.push(segment);
    const children = segment.tokens.flatMap((token) => {
      const word = buildWord(token, segment, this.source);
      const element = createElement(`span.${word.flag}`, token.text);
      if (token.kind !== "KIND_PUNCTUATION") {
        Object.assign(element, { role: "button", tabIndex: this.#focusedWord ? -1 : 0 });
        if (word.flag) element.title = `${word.flag}: ${describeFlag(word)}`;
        this.#focusedWord ??= element;
        this.#words.set(element, word);
      }
      return [token.spaceBefore && " ", element];
    });
    const element = createElement("span.segment", ...children);
    element.dataset.id = segment.id;
    this.element.lastChild.lastChild.append(element);
  }

  #handleKeyDown(event) {
    const words = [...this.element.querySelectorAll("[role=button]")];
    const turn = this.#focusedWord?.closest(".turn");
    const getFirstWord = (turnElement) => turnElement?.querySelector("[role=button]");
    const shouldPlay = event.key === "Enter" || event.key === " ";
    const next = {
      ArrowLeft: words[words.indexOf(this.#focusedWord) - 1],
      ArrowRight: words[words.indexOf(this.#focusedWord) + 1],
      ArrowUp: getFirstWord(turn?.previousElementSibling),
      ArrowDown: getFirstWord(turn?.nextElementSibling),
    }[event.key];
    if (!next && !shouldPlay) return;
    event.preventDefault();
    this.#focusWord(next ?? this.#focusedWord, shouldPlay);
  }

  #focusWord(element, shouldPlay) {
    this.#focusedWord.tabIndex = -1;
    this.#focusedWord = Object.assign(element, { tabIndex: 0 });
    element.focus();
    renderWordCard(this.card, this.#words.get(element));
    if (shouldPlay) playWord(this.#words.get(element));
  }
}

function createTurn({ speaker, role, start }) {
  const name = createElement("strong", role || formatSpeaker(speaker));
  const header = createElement(
    "header",
    name,
    createElement("time", formatTime(parseSeconds(start))),
  );
  const turn = createElement("div.turn", header, createElement("p"));
  turn.dataset.color = (Number(speaker.slice(1)) || 0) % COLOR_COUNT;
  return turn;
}
