// The card that shows a word's recognized text and review flag, and plays its audio.

import { createButton, createElement } from "./dom.js";
import { canPlayAudio, playSpans } from "./player.js";
import { formatTime } from "./time.js";

const REVIEW_REASONS = {
  REASON_AMBIGUOUS_NUMBER: "These words can mean more than one value.",
  REASON_DOUBTFUL_NUMBER: "The audio also fits another number.",
  REASON_DOUBTFUL_DRUG: "The audio does not clearly say this drug.",
};

export const playWord = (word) => playSpans(word.source, [word]);

export function describeFlag(word) {
  const alternatives = word.review?.alternatives ?? [];
  return alternatives.length ? `or “${alternatives.join("”, “")}”` : `heard “${word.recognized}”`;
}

export function renderWordCard(card, word) {
  if (!word) {
    const hint = createElement("p.muted", "Click a word to hear it. Stapes marks ");
    hint.append(createElement("span.corrected", "corrected"), " and ");
    hint.append(createElement("span.doubtful", "doubtful"), " words.");
    card.replaceChildren(hint);
    return;
  }
  const playButton = createButton(`Play ${formatTime(word.start)}`, () => playWord(word), "play");
  playButton.disabled = !canPlayAudio();
  playButton.title = canPlayAudio() ? "" : "Not while the microphone is on";
  const rows = [
    ["Heard", word.recognized],
    ["Doubt", REVIEW_REASONS[word.review?.reason]],
    ["May be", word.review?.alternatives.join(", ")],
  ];
  const list = createElement("dl");
  for (const [name, value] of rows) {
    if (value) list.append(createElement("dt", name), createElement("dd", value));
  }
  const title = createElement(`strong.${word.flag}`, word.text.trim() || "Line break");
  card.replaceChildren(createElement("header", title, playButton), list);
}
