// The standard commands, by id. Each returns whether it had a target.

import { capitalizeWord } from "./insertion.js";

const WORD = /[\p{L}\p{N}]+(?:['’.,/-][\p{L}\p{N}]+)*/gu;
// "25 mg" must not become "25 Mg".
const CAPITALIZABLE = /(?<![\p{L}\p{N}'’/]|\d )\p{L}[\p{L}\p{N}'’]*/gu;
const FIELD = /\[[^[\]\n]*\]/g;
const HEADING = /^([\p{L} ]+?) ?:/gmu;

export const findFields = (text) => findSpans(text, FIELD);

export const COMMANDS = {
  scratch_that(doc) {
    const span = getTargetSpan(doc);
    if (!span) return false;
    const hasSpace = span === doc.selection && doc.text[span.start - 1] === " ";
    replaceTargetSpan(doc, { ...span, start: span.start - hasSpace }, "");
    return true;
  },

  undo(doc) {
    if (!doc.undoEdit()) return false;
    cancelCorrection(doc);
    return true;
  },

  /** Selects the last match of `text` before the cursor, else the first. Returns false if none. */
  select(doc, { text }) {
    cancelCorrection(doc);
    const query = findSpans(text, WORD).map(getMatchKey);
    const words = findSpans(doc.text, WORD);
    const keys = words.map(getMatchKey);
    const isMatch = (index) => query.length && query.every((key, i) => key === keys[index + i]);
    const matches = words.flatMap(({ start }, index) =>
      isMatch(index) ? { start, end: words[index + query.length - 1].end } : [],
    );
    const match = matches.findLast(({ start }) => start < doc.selection.start) ?? matches[0];
    if (match) doc.selectCorrectionSpan(match);
    return Boolean(match);
  },

  cap_that(doc) {
    const span = getTargetSpan(doc);
    if (!span) return false;
    const { words, phrases } = doc.state;
    const capitalizeSpanWord = (word, index) => (index < span.start ? word : capitalizeWord(word));
    const prefix = doc.text.slice(0, span.end).replace(CAPITALIZABLE, capitalizeSpanWord);
    replaceTargetSpan(doc, span, prefix.slice(span.start));
    if (prefix.length === span.end) doc.state = { ...doc.state, words, phrases };
    return true;
  },

  spell_that(doc, { letters }) {
    const { start, end } = doc.selection;
    if (start === end) {
      const lastWord = findSpans(doc.text.slice(0, end), WORD).at(-1);
      if (!lastWord) return false;
      doc.selectCorrectionSpan(lastWord);
    }
    if (letters) {
      const text = /\p{Lu}/u.test(doc.text[doc.selection.start])
        ? capitalizeWord(letters)
        : letters;
      doc.replaceSpan(doc.selection, text, { isPhrase: true });
    }
    return true;
  },

  next_field(doc) {
    const fields = findFields(doc.text);
    const field = fields.find((span) => span.start >= doc.selection.end) ?? fields[0];
    if (field) doc.setSelection(field.start, field.end);
    return Boolean(field);
  },

  /** Moves to the first field of `section`, or else to its end. Appends `section` if missing. */
  go_to(doc, { section }) {
    const { text } = doc;
    const headings = findSpans(text, HEADING);
    const heading = headings.find(({ match }) => match[1].toLowerCase() === section.toLowerCase());
    if (!heading) {
      insertBlock(doc, text.length, `${section}:\n`);
      return true;
    }
    const isNext = ({ start }) => start > heading.start && text.startsWith("\n\n", start - 2);
    const limit = headings.find(isNext)?.start ?? text.length;
    const field = findFields(text).find(({ start }) => start >= heading.end && start < limit);
    const end = text.slice(0, limit).trimEnd().length;
    if (field) doc.setSelection(field.start, field.end);
    else doc.setSelection(end + (end === heading.end && text[end] === "\n"));
    return true;
  },

  insert_template(doc, { template }, templates) {
    const { end } = doc.selection;
    insertBlock(doc, end, templates[template]);
    doc.setSelection(end);
    COMMANDS.next_field(doc);
    return true;
  },

  stop_listening: () => true,
};

/** Returns the selection unless it is empty or a field, else the last phrase or undefined. */
function getTargetSpan({ text, selection, state }) {
  const { start, end } = selection;
  const isField = findFields(text).some((field) => field.start === start && field.end === end);
  return start < end && !isField ? selection : state.phrases.at(-1);
}

/** Replaces `span` with `text`. If `span` is a spoken correction, the cursor does not move. */
function replaceTargetSpan(doc, span, text) {
  if (span.isCorrection) doc.selectCorrectionSpan(span);
  doc.replaceSpan(span, text);
}

/** Clears the selection of a spoken correction, so that the next final cannot overwrite it. */
function cancelCorrection(doc) {
  if (doc.state.returnIndex !== null) doc.setSelection(doc.state.returnIndex);
}

/** Inserts `block` at `index` as a separate paragraph. */
function insertBlock(doc, index, block) {
  const newlineCount = /\n{0,2}$/.exec(doc.text.slice(0, index))[0].length;
  const prefix = index ? "\n".repeat(2 - newlineCount) : "";
  const suffix = /^[^\n]/.test(doc.text.slice(index)) ? "\n\n" : "";
  doc.setSelection(index);
  doc.replaceSpan(doc.selection, prefix + block + suffix);
}

function findSpans(text, pattern) {
  const getSpan = (match) => ({ start: match.index, end: match.index + match[0].length, match });
  return [...text.matchAll(pattern)].map(getSpan);
}

/** Returns a word span's text, case-folded and without punctuation. A number is unchanged. */
function getMatchKey({ match: [word] }) {
  if (/^\d/.test(word)) return word;
  const folded = word.normalize("NFKC").toUpperCase();
  return folded.replace(/['’.,/-]/g, "");
}
