// The note and the entities of a stored conversation. Clicking a statement plays its citations.

import { postJson } from "../api.js";
import { createButton, copyText, downloadText, createElement } from "../dom.js";
import { playSpans } from "../player.js";
import { formatTime, parseSeconds } from "../time.js";
import { renderEntities } from "./entities.js";

const TEMPLATES = { soap: "SOAP", anamnesis: "Anamnesis" };
const REJECTION_REASONS = {
  REASON_CITATION: "cites nothing that was said",
  REASON_DRUG: "the drug was not said there",
  REASON_NUMBER: "the number was not said there",
  REASON_SIDE: "the side was not said there",
  REASON_NEGATION: "affirms what was denied, or the reverse",
  REASON_CONDITION: "the condition was not said there",
  REASON_SUBJECT: "was said of someone else",
  REASON_WORDING: "goes beyond what was said",
};

export class NotesPanel {
  #interaction = null;
  #latestRequestId = 0;

  constructor(element, transcript) {
    Object.assign(this, { element, transcript });
    const options = Object.entries(TEMPLATES).map(([value, name]) => new Option(name, value));
    this.template = createElement("select", ...options);
    this.template.ariaLabel = "Note template";
    this.template.onchange = () => this.#generateNote();
    this.body = createElement("div");
    this.entities = createElement("div");
    const header = createElement("header", createElement("h2", "Draft note"), this.template);
    this.cards = [
      createElement("div.card.entities", createElement("h2", "Entities"), this.entities),
      createElement("div.card.note", header, this.body),
    ];
  }

  clearPanel() {
    this.#latestRequestId++;
    this.element.replaceChildren();
  }

  showNote(interaction) {
    this.#interaction = interaction;
    this.entities.replaceChildren();
    this.element.replaceChildren(...this.cards);
    this.#generateNote();
  }

  async #generateNote() {
    const requestId = ++this.#latestRequestId;
    const status = createElement("p.muted", "Writing…");
    this.body.replaceChildren(Object.assign(status, { role: "status" }));
    const { note, error } = await postJson("/notes", {
      source: { interactionId: this.#interaction.id },
      config: { templateName: this.template.value },
    }).catch((error) => ({ error }));
    if (requestId !== this.#latestRequestId) return;
    if (error) {
      const reason = createElement("p.error-message", error.message);
      const retryButton = createButton("Try again", () => this.#generateNote());
      this.body.replaceChildren(reason, retryButton);
      return;
    }
    this.entities.replaceChildren(...renderEntities(note.entities, this.#playCitations));
    this.body.replaceChildren(
      createElement("p.muted.notice", note.notice),
      ...note.sections.flatMap((section) => this.#renderSection(section, note)),
      ...this.#renderRejectedStatements(note.heldBack),
      this.#renderExportButtons(note),
    );
  }

  #renderSection({ title, statements }, { noInformation, language }) {
    const items = statements.map((item) => createElement("li", this.#renderStatement(item)));
    const list = Object.assign(createElement("ul", ...items), { lang: language });
    const content = items.length ? list : createElement("p.muted", noInformation);
    return [createElement("h3", title), content];
  }

  #renderStatement({ text, citations }) {
    const onclick = () => this.#playCitations(citations);
    const element = createButton(createElement("span", text), onclick, "row statement");
    const [first] = citations;
    if (first) element.append(createElement("time", formatTime(parseSeconds(first.start))));
    return element;
  }

  #renderRejectedStatements(rejections) {
    if (!rejections.length) return [];
    const items = rejections.map(({ statement, section, reason }) => {
      const explanation = createElement("p.muted", `${section}: ${REJECTION_REASONS[reason]}`);
      return createElement("li", this.#renderStatement(statement), explanation);
    });
    const title = createElement("h3", "Held back: not part of the note");
    return [createElement("section.held-back", title, createElement("ul", ...items))];
  }

  #renderExportButtons(note) {
    const { patientId, encounterId } = this.#interaction;
    const renderNote = async (format) =>
      (await postJson("/notes/render", { note, export: { format, patientId, encounterId } })).text;
    const copyNote = async ({ target }) => copyText(await renderNote("FORMAT_TEXT"), target);
    const createDownloadButton = (label, filename, format) =>
      createButton(label, async () => downloadText(filename, await renderNote(format)));
    const markdown = createDownloadButton("Markdown", "note.md", "FORMAT_MARKDOWN");
    const fhir = createDownloadButton("FHIR", "note.json", "FORMAT_FHIR");
    return createElement("footer", createButton("Copy note", copyNote), markdown, fhir);
  }

  #playCitations = (citations) => {
    this.transcript.highlightSegments(citations.flatMap((c) => [c.segmentId, c.answerSegmentId]));
    const parseSpan = ({ start, end }) => ({ start: parseSeconds(start), end: parseSeconds(end) });
    return playSpans(this.transcript.source, citations.map(parseSpan));
  };
}
