import { parseSeconds } from "./time.js";

/** Returns the word object of `token`: its times, recognized text, review flag and `source`. */
export function buildWord(token, segment, source) {
  const words = segment.words.slice(token.firstWord, token.firstWord + token.wordCount);
  // Every word of one correction carries the entire original text.
  const isRepeat = ({ correction }, i) =>
    correction && correction.heard === words[i - 1]?.correction?.heard;
  const originals = words.filter((word, i) => !isRepeat(word, i));
  const isCorrected = token.kind !== "KIND_PUNCTUATION" && words.some((word) => word.correction);
  return {
    text: token.text,
    start: parseSeconds(token.start),
    end: parseSeconds(token.end),
    recognized: originals.map((word) => word.correction?.heard ?? word.text).join(" "),
    review: token.review,
    flag: token.review ? "doubtful" : isCorrected ? "corrected" : "",
    source,
  };
}
