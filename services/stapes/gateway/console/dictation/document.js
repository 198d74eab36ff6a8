// The editor's text, with its dictated words and undo history. It does not use the DOM.

const MAX_HISTORY_LENGTH = 200; // phrases that can be scratched, and changes that can be undone

/** The initial state. States are immutable, so the undo stack can share them. */
const EMPTY_STATE = {
  text: "",
  selection: { start: 0, end: 0 },
  words: [], // spans, each with its `word`
  phrases: [], // spans, in the order spoken
  returnIndex: null, // where the cursor returns after a spoken correction
};

export class TextDocument {
  state = EMPTY_STATE;
  #undoStack = [];
  #redoStack = [];
  #isTyping = false;

  get text() {
    return this.state.text;
  }

  get selection() {
    return this.state.selection;
  }

  setSelection(start, end = start, returnIndex = null) {
    this.state = { ...this.state, selection: { start, end }, returnIndex };
    this.#isTyping = false;
  }

  /** Selects the span from `start` to `end`, and saves the cursor's index in `returnIndex`. */
  selectCorrectionSpan({ start, end }) {
    this.setSelection(start, end, this.state.returnIndex ?? this.selection.end);
  }

  /** Replaces a span with `text`, and moves the cursor after it. `words` are spans of `text`. */
  replaceSpan({ start, end }, text, { words = [], isPhrase = false, isTyped = false } = {}) {
    const old = this.state;
    if (!(isTyped && this.#isTyping)) this.#undoStack = appendToHistory(this.#undoStack, old);
    [this.#redoStack, this.#isTyping] = [[], isTyped];
    const newEnd = start + text.length;
    const mapIndex = (index) => (index <= start ? index : Math.max(index, end) - end + newEnd);
    const mapSpan = (span) =>
      span.start >= end
        ? shiftSpan(span, newEnd - end)
        : { ...span, start: mapIndex(span.start), end: mapIndex(span.end) };
    // Typed text must never be scratched, so typing clears the phrases.
    const phrases = isTyped ? [] : old.phrases.map(mapSpan).filter((span) => span.start < span.end);
    const isCorrection = !isTyped && old.returnIndex !== null;
    const cursor = isCorrection ? mapIndex(old.returnIndex) : newEnd;
    const keptWords = old.words.filter((span) => span.end <= start || span.start >= end);
    const newWords = words.map((span) => shiftSpan(span, start));
    this.state = {
      text: old.text.slice(0, start) + text + old.text.slice(end),
      selection: { start: cursor, end: cursor },
      words: [...keptWords.map(mapSpan), ...newWords].sort((a, b) => a.start - b.start),
      phrases: isPhrase ? appendToHistory(phrases, { start, end: newEnd, isCorrection }) : phrases,
      returnIndex: null,
    };
  }

  /** Applies a keyboard edit, given the resulting `text` and `cursor` index. */
  applyTyping(text, cursor) {
    const old = this.text;
    let [start, suffix] = [0, 0]; // lengths of the common prefix and suffix
    const maxSuffix = Math.min(text.length - cursor, old.length);
    while (suffix < maxSuffix && old.at(-1 - suffix) === text.at(-1 - suffix)) suffix++;
    const [oldEnd, newEnd] = [old.length - suffix, text.length - suffix];
    while (start < Math.min(oldEnd, newEnd) && old[start] === text[start]) start++;
    this.replaceSpan({ start, end: oldEnd }, text.slice(start, newEnd), { isTyped: true });
    this.state = { ...this.state, selection: { start: cursor, end: cursor } };
  }

  undoEdit() {
    return this.#restoreState(this.#undoStack, this.#redoStack);
  }

  redoEdit() {
    return this.#restoreState(this.#redoStack, this.#undoStack);
  }

  findWordSpan(index) {
    return this.state.words.findLast(({ start, end }) => start <= index && index <= end);
  }

  #restoreState(sourceStack, targetStack) {
    if (!sourceStack.length) return false;
    targetStack.push(this.state);
    this.state = sourceStack.pop();
    this.#isTyping = false;
    return true;
  }
}

const shiftSpan = (span, delta) => ({ ...span, start: span.start + delta, end: span.end + delta });
const appendToHistory = (history, entry) => [...history, entry].slice(-MAX_HISTORY_LENGTH);
