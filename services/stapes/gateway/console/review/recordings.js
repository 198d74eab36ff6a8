// The Recordings tab: upload a file, or open a stored interaction.

import { describeEvent } from "../alerts.js";
import { getJson, readJsonLines, postJson, sendRequest } from "../api.js";
import { createButton } from "../dom.js";
import { formatTime, parseSeconds, sleep } from "../time.js";
import { encodeWav } from "../wav.js";
import { RecordingList, getInteractionPath, getStateLabel } from "./recording_list.js";
import { ReviewView } from "./review.js";
import { getProfile } from "../profile.js";

const ACTIVE_STATES = ["STATE_QUEUED", "STATE_RUNNING"];
const RETRY_DELAY_SECONDS = 2;
const MAX_EVENT_TIMES = 5;

export class RecordingsView extends ReviewView {
  #uploadCount = 0;
  #navigation = new AbortController();

  constructor(panel, getLanguage) {
    super(panel, getLanguage);
    this.progress = panel.querySelector("progress");
    const onOpen = (interaction) => this.#openRecording(interaction);
    this.recordingList = new RecordingList(this.findElement("library"), onOpen);
    const input = panel.querySelector("input[type=file]");
    this.findElement("upload").onclick = () => input.click();
    input.onchange = () => {
      this.#uploadFiles([...input.files]);
      input.value = "";
    };
    panel.ondrop = ({ dataTransfer }) => this.#uploadFiles([...dataTransfer.files]);
    this.findElement("back").onclick = () => {
      this.#switchView(false);
      this.findElement("upload").focus();
      this.refreshView();
    };
  }

  get hasUnsavedWork() {
    return this.#uploadCount > 0;
  }

  refreshView() {
    this.recordingList.loadPage();
  }

  /** Uploads each of `files` as a batch job, and opens the last job. */
  async #uploadFiles(files) {
    if (!files.length) return;
    const signal = this.#switchView(true);
    const query = new URLSearchParams({ "config.language": this.getLanguage() });
    if (getProfile()) query.set("config.profile", getProfile());
    const headers = { "Content-Type": "application/octet-stream" };
    const path = `/transcripts?${query}`;
    let interaction;
    for (const body of files) {
      this.#showStatus(`Uploading ${body.name}…`, NaN);
      this.#uploadCount++;
      try {
        const response = await sendRequest(path, { method: "POST", headers, body });
        ({ interaction } = await response.json());
      } catch (error) {
        if (!signal.aborted) this.#switchView(false);
        throw new Error(`${body.name}: ${error.message}`);
      } finally {
        this.#uploadCount--;
      }
    }
    if (!signal.aborted) await this.#openRecording(interaction, files.at(-1));
  }

  async #openRecording(summary, file) {
    const signal = this.#switchView(true);
    const path = getInteractionPath(summary);
    if (ACTIVE_STATES.includes(summary.state)) await this.#waitForJob(path, signal);
    const { interaction } = await getJson(path);
    const isCompleted = interaction.state === "STATE_COMPLETED";
    const hasText = isCompleted || interaction.kind === "KIND_LIVE";
    const { transcript } = hasText ? await getJson(`${path}/transcript`) : {};
    if (signal.aborted) return;
    this.#showStatus(file?.name ?? getStateLabel(interaction));
    if (!isCompleted) this.#showRetryAlert(interaction);
    if (!transcript) return;
    this.showTranscript(transcript.segments, createAudioSource(interaction, file));
    this.#showEvents(transcript.events);
    if (!isCompleted) return;
    if (this.transcript.segments.length) this.notes.showNote(interaction);
    else this.alerts.showAlert("empty", "No speech", "No words were found in this recording.");
  }

  /** Waits until the job at `path` ends or `signal` aborts. Reconnects after a disconnect. */
  async #waitForJob(path, signal) {
    while (!signal.aborted) {
      try {
        for await (const { interaction } of readJsonLines(`${path}/watch`, signal)) {
          if (!ACTIVE_STATES.includes(interaction.state)) return;
          const fraction = parseSeconds(interaction.progress) / parseSeconds(interaction.duration);
          this.#showStatus(`${getStateLabel(interaction)}…`, fraction || NaN);
        }
      } catch (error) {
        if (error.status && error.status !== "UNAVAILABLE") throw error;
      }
      await sleep(RETRY_DELAY_SECONDS);
    }
  }

  #showRetryAlert(interaction) {
    const retryJob = async () => {
      const isLive = interaction.state === "STATE_LIVE";
      if (isLive && !confirm("If it is still being recorded, this ends it. Go on?")) return;
      const response = await postJson(`${getInteractionPath(interaction)}/transcribe`);
      await this.#openRecording(response.interaction);
    };
    const text = interaction.error || "The stored audio can be transcribed whole.";
    const retryButton = createButton("Transcribe", retryJob);
    this.alerts.showAlert("state", getStateLabel(interaction), text, retryButton);
  }

  #showEvents(events) {
    const groups = Map.groupBy(events.filter(describeEvent), (event) => describeEvent(event)[0]);
    for (const [title, group] of groups) {
      const times = group.slice(0, MAX_EVENT_TIMES).map((e) => formatTime(parseSeconds(e.start)));
      const suffix = group.length > MAX_EVENT_TIMES ? " and later" : "";
      const detail = title === "Notice" ? ` ${describeEvent(group[0])[1]}` : "";
      this.alerts.showAlert(title, title, `At ${times.join(", ")}${suffix}.${detail}`);
    }
  }

  /** Shows a recording if `isOpen`, else the list. Returns a signal that the next call aborts. */
  #switchView(isOpen) {
    this.#navigation.abort();
    this.#navigation = new AbortController();
    this.alerts.clearAlerts();
    this.showTranscript([]);
    this.#showStatus("");
    this.findElement("library").hidden = isOpen;
    this.findElement("back").hidden = !isOpen;
    if (isOpen) this.findElement("back").focus();
    return this.#navigation.signal;
  }

  /** Shows `status`. `fraction` is the progress from 0 to 1, or NaN if it is unknown. */
  #showStatus(status, fraction) {
    this.findElement("status").textContent = status;
    this.progress.hidden = fraction === undefined;
    if (Number.isFinite(fraction)) this.progress.value = fraction;
    else this.progress.removeAttribute("value");
  }
}

/** Returns an audio source that fetches the stored audio on first playback. */
function createAudioSource(interaction, blob) {
  const { rawAudio } = interaction.config;
  return {
    async getClip() {
      if (!blob) {
        const bytes = await (await sendRequest(`${getInteractionPath(interaction)}/audio`)).blob();
        blob = rawAudio ? encodeWav(bytes, rawAudio) : bytes;
      }
      return { blob, startSeconds: 0 };
    },
  };
}
