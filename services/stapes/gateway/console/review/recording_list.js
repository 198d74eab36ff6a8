// The table of stored recordings.

import { getJson, sendRequest } from "../api.js";
import { createButton, createElement } from "../dom.js";
import { formatTime, parseSeconds } from "../time.js";

const PAGE_SIZE = 20;
const STATE_LABELS = {
  STATE_LIVE: "Not ended",
  STATE_QUEUED: "Waiting",
  STATE_RUNNING: "Transcribing",
  STATE_COMPLETED: "Done",
  STATE_FAILED: "Failed",
  STATE_CANCELLED: "Cancelled",
};
const DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const getInteractionPath = ({ id }) => `/transcripts/${encodeURIComponent(id)}`;
export const getStateLabel = ({ state }) => STATE_LABELS[state];

export class RecordingList {
  constructor(element, onOpen) {
    this.onOpen = onOpen;
    [this.table, this.rows, this.moreButton] = element.querySelectorAll("table, tbody, .more");
  }

  async loadPage(pageToken = "") {
    const query = new URLSearchParams({ pageSize: PAGE_SIZE, pageToken });
    const page = await getJson(`/transcripts?${query}`);
    if (!pageToken) this.rows.replaceChildren();
    this.rows.append(...page.interactions.map((interaction) => this.#createRow(interaction)));
    this.table.hidden = !this.rows.children.length;
    this.moreButton.hidden = !page.nextPageToken;
    this.moreButton.onclick = () => this.loadPage(page.nextPageToken);
  }

  #createRow(interaction) {
    const date = DATE_FORMAT.format(new Date(interaction.createTime));
    const deleteRecording = async () => {
      const question = `Delete the recording of ${date}, with its transcript? This is for good.`;
      if (!confirm(question)) return;
      await sendRequest(getInteractionPath(interaction), { method: "DELETE" });
      await this.loadPage();
    };
    const cells = [
      createButton(date, () => this.onOpen(interaction), "link"),
      interaction.kind === "KIND_LIVE" ? "Conversation" : "Upload",
      interaction.duration && formatTime(parseSeconds(interaction.duration)),
      getStateLabel(interaction),
      createButton("Delete", deleteRecording, "quiet"),
    ];
    return createElement("tr", ...cells.map((cell) => createElement("td", cell)));
  }
}
