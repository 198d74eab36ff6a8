// Inserts a final at the cursor, which the user may have moved without the server's knowledge.

import { buildWord } from "../word.js";

const CONTEXT_LENGTH = 20; // characters
const NO_SPACE_AFTER = /(^|[\s([{“/-])$/;
const SENTENCE_START = /(^|\n|[.?!])\s*$/;
const NO_SPACE_BEFORE = /^[\s.,;:?!)\]”]/;

/** Inserts `segment` at the cursor. `expectedPrefix` is the server's text before the cursor. */
export function insertFinal(doc, segment, expectedPrefix, source) {
  if (!segment.text) return;
  const { selection } = doc;
  const tokens = adjustTokens(segment, expectedPrefix, doc.text.slice(0, selection.start));
  const words = [];
  let text = "";
  for (const token of tokens) {
    text += (token.spaceBefore ? " " : "") + token.text;
    const word = buildWord(token, segment, source);
    if (token.text) words.push({ start: text.length - token.text.length, end: text.length, word });
  }
  const needsSpace =
    /[\p{L}\p{N}[]/u.test(doc.text[selection.end] ?? "") && !NO_SPACE_AFTER.test(text);
  doc.replaceSpan(selection, needsSpace ? `${text} ` : text, { words, isPhrase: true });
}

/** Returns a segment's tokens, with the first one's case and spacing adapted to `actualPrefix`. */
export function adjustTokens({ tokens: [first, ...rest], words }, expectedPrefix, actualPrefix) {
  if (!first) return [];
  const expectedContext = expectedPrefix.slice(-CONTEXT_LENGTH);
  if (expectedContext === actualPrefix.slice(-CONTEXT_LENGTH)) return [first, ...rest];
  let { text } = first;
  const recognized = words[first.firstWord]?.text;
  const wasCapitalized = text.length > 1 && text === capitalizeWord(recognized ?? "");
  if (first.kind === "KIND_WORD" && SENTENCE_START.test(actualPrefix)) text = capitalizeWord(text);
  else if (wasCapitalized && SENTENCE_START.test(expectedPrefix)) text = recognized;
  const spaceBefore = !NO_SPACE_AFTER.test(actualPrefix) && !NO_SPACE_BEFORE.test(text);
  return [{ ...first, text, spaceBefore }, ...rest];
}

/** Capitalizes a lower-case word. "pH" and "mRNA" keep their case. */
export function capitalizeWord(word) {
  return word === word.toLowerCase() ? word.replace(/^./u, (first) => first.toUpperCase()) : word;
}
