// The base class of the Conversation and Recordings tabs: a transcript and its note.

import { Alerts } from "../alerts.js";
import { copyText, downloadText } from "../dom.js";
import { NotesPanel } from "./notes.js";
import { TranscriptView } from "./transcript.js";

export class ReviewView {
  constructor(panel, getLanguage) {
    this.getLanguage = getLanguage;
    this.findElement = (className) => panel.querySelector(`.${className}`);
    this.alerts = new Alerts(this.findElement("alerts"));
    this.transcript = new TranscriptView(this.findElement("turns"), this.findElement("word"));
    this.notes = new NotesPanel(this.findElement("notes"), this.transcript);
    this.findElement("copy").onclick = ({ target }) => copyText(this.transcript.text, target);
    const saveText = () => downloadText("transcript.txt", `${this.transcript.text}\n`);
    this.findElement("save").onclick = saveText;
  }

  /** Shows the transcript of `segments`, with `source` for playback, and clears the note. */
  showTranscript(segments, source) {
    this.transcript.showSegments(segments, source);
    this.notes.clearPanel();
    this.updateExportButtons();
  }

  updateExportButtons() {
    const isEmpty = !this.transcript.segments.length;
    for (const name of ["copy", "save"]) this.findElement(name).disabled = isEmpty;
  }
}
