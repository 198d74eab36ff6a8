// The Conversation tab.

import { ConversationProtocol } from "../live/protocols.js";
import { Recorder } from "../live/recorder.js";
import { ReviewView } from "./review.js";
import { getProfile } from "../profile.js";

export class ConversationView extends ReviewView {
  #interaction = null;
  #hasEnded = false;

  constructor(panel, getLanguage) {
    super(panel, getLanguage);
    // A consultation cannot be repeated, so recording continues after a failure.
    const options = { recordsAfterFailure: true };
    this.recorder = new Recorder(this.findElement("recorder"), "Record", this, options);
  }

  get hasUnsavedWork() {
    return this.recorder.hasUnsavedWork;
  }

  startStream(audio) {
    this.#hasEnded = false;
    this.findElement("empty").hidden = true;
    this.showTranscript([], audio);
    return new ConversationProtocol({ language: this.getLanguage(), profile: getProfile() }, audio);
  }

  handleResponse({ started, segment, event, relabeled, ended }) {
    if (started) this.#interaction = started;
    if (segment) this.transcript.addSegment(segment);
    if (event) this.alerts.showEvent(event);
    if (relabeled) this.transcript.relabelSpeakers(relabeled.speakers);
    if (ended) this.#hasEnded = true;
    this.updateExportButtons();
  }

  finishStream() {
    if (this.#hasEnded && this.transcript.segments.length) this.notes.showNote(this.#interaction);
  }
}
