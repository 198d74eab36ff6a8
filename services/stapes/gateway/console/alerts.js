// Alerts above the text. An audio-health alert stays until its recovery event.

import { createButton, createElement } from "./dom.js";

const ADVICE = {
  CAUSE_NOISE: ["Too much noise", "Move closer to the microphone, or somewhere quieter."],
  CAUSE_CLIPPING: ["Too loud", "Lower the input volume, or move back from the microphone."],
  CAUSE_TOO_QUIET: ["Too quiet", "Raise the input volume, or move closer to the microphone."],
  CAUSE_COMPETING_SPEECH: ["Other voices", "Background speech is masking the words."],
  CAUSE_DEAD_MICROPHONE: ["No signal", "Is the microphone muted or unplugged?"],
  TYPE_LONG_SILENCE: ["Silence", "Nobody has been heard for a while."],
  TYPE_SPEECH_WITHOUT_WORDS: ["Not understood", "Something was said, but gave no words."],
};
const RESOLVED_TYPES = {
  TYPE_SPEECH_QUALITY_RECOVERED: "TYPE_SPEECH_QUALITY_ISSUE",
  TYPE_LONG_SILENCE_RECOVERED: "TYPE_LONG_SILENCE",
  TYPE_WORDS_RECOVERED: "TYPE_SPEECH_WITHOUT_WORDS",
};

/** Returns [title, text] for an event, or null for a recovery event. */
export function describeEvent({ type, cause, message }) {
  if (type in RESOLVED_TYPES) return null;
  return ADVICE[cause] ?? ADVICE[type] ?? ["Notice", formatSentence(message)];
}

export const formatSentence = (text) =>
  text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

export class Alerts {
  #elements = new Map();

  constructor(element) {
    this.element = element;
  }

  showEvent(event) {
    const alertId =
      event.cause in ADVICE ? event.cause : (RESOLVED_TYPES[event.type] ?? event.type);
    const description = describeEvent(event);
    if (description) this.showAlert(alertId, ...description);
    else this.hideAlert(alertId);
  }

  showError(message, ...actions) {
    this.showAlert("error", "Error", formatSentence(message), ...actions);
  }

  /** Shows or replaces the alert `alertId`, unless it already has this `title` and `text`. */
  showAlert(alertId, title, text, ...actions) {
    if (this.#elements.get(alertId)?.firstChild.textContent === title + text) return;
    const dismissButton = createButton("×", () => this.hideAlert(alertId), "quiet");
    dismissButton.ariaLabel = "Dismiss";
    const selector = alertId === "error" ? "div.alert.error" : "div.alert";
    const content = createElement("span", createElement("strong", title), text);
    this.hideAlert(alertId);
    this.#elements.set(alertId, createElement(selector, content, ...actions, dismissButton));
    this.element.append(this.#elements.get(alertId));
  }

  hideAlert(alertId) {
    this.#elements.get(alertId)?.remove();
    this.#elements.delete(alertId);
  }

  hideAudioHealthAlerts() {
    for (const alertId of Object.keys(ADVICE)) this.hideAlert(alertId);
  }

  clearAlerts() {
    for (const alertId of [...this.#elements.keys()]) this.hideAlert(alertId);
  }
}
