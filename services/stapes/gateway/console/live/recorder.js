// The record button and level meter. Connects the microphone, a buffer and a live stream.

import { createButton, downloadBlob, createElement } from "../dom.js";
import { setPlaybackBlocked } from "../player.js";
import { formatTime, sleep } from "../time.js";
import { LiveStream } from "./stream.js";
import { openMicrophone } from "./microphone.js";
import { RecordingBuffer } from "./audio_buffer.js";

const METER_RANGE_DB = 60; // below full scale
const METER_DECAY = 0.85; // per block
const STOP_TIMEOUT_SECONDS = 20; // after Stop, until the user may abort

let activeRecorder = null; // only one recorder uses the microphone at a time

/**
 * Streams the microphone for `view`, which implements `alerts`, `startStream`, `handleResponse` and
 * `finishStream`. With `recordsAfterFailure`, recording continues after the stream fails.
 */
export class Recorder {
  #state = "idle";
  #microphone = null;
  #stream = null;
  #stopped = null;
  #hasUnsavedAudio = false;

  constructor(element, label, view, { recordsAfterFailure = false } = {}) {
    Object.assign(this, { label, view, recordsAfterFailure });
    this.control = createButton(label, () => this.toggleRecording(), "primary record");
    this.control.title = "F2";
    this.meter = createElement("meter");
    Object.assign(this.meter, { ariaLabel: "Microphone level", high: 0.97, optimum: 0.5 });
    this.time = createElement("span.time");
    this.status = Object.assign(createElement("span.status"), { role: "status" });
    element.classList.add("lead");
    element.append(this.control, this.meter, this.time, this.status);
    this.#setState("idle");
  }

  /** Whether closing the page would lose audio. */
  get hasUnsavedWork() {
    return this.#state !== "idle" || this.#hasUnsavedAudio;
  }

  toggleRecording() {
    if (this.#state === "idle") this.#runRecording();
    else if (this.#state === "stalled") this.#stream.abortStream();
    else this.stop();
  }

  async stop() {
    if (this.#state !== "recording") return;
    this.#setState("finishing");
    await this.#microphone.close();
    this.meter.value = 0;
    this.#stream.endAudio();
    this.#stopped.resolve();
    const stream = this.#stream;
    await sleep(STOP_TIMEOUT_SECONDS);
    if (stream === this.#stream && this.#state === "finishing") this.#setState("stalled");
  }

  async #runRecording() {
    if (activeRecorder) throw new Error("The microphone is on in another tab of this page.");
    if (this.#hasUnsavedAudio && !confirm("The last recording was not saved. Discard it?")) return;
    const audio = new RecordingBuffer();
    [activeRecorder, this.#stream, this.#hasUnsavedAudio] = [this, null, false];
    this.view.alerts.clearAlerts();
    this.#setState("starting");
    setPlaybackBlocked(true);
    try {
      this.#microphone = await openMicrophone((block) => this.#handleAudioBlock(block, audio));
      audio.sampleRate = this.#microphone.sampleRate;
      this.#stopped = Promise.withResolvers();
      this.#stream = new LiveStream(this.view.startStream(audio), audio);
      this.#setState("recording");
      await this.#runStream(audio);
    } finally {
      activeRecorder = null;
      setPlaybackBlocked(false);
      this.#setState("idle");
      this.view.alerts.hideAudioHealthAlerts();
    }
    this.view.finishStream();
  }

  async #runStream(audio) {
    const { alerts } = this.view;
    const createSaveButton = () =>
      createButton("Save audio", () => {
        downloadBlob("recording.wav", audio.getClip().blob);
        this.#hasUnsavedAudio = this.#state === "recording";
      });
    const onConnectionChange = (error) => {
      const text = "The audio is kept here, and will be sent.";
      if (error) alerts.showAlert("connection", "Reconnecting", text, createSaveButton());
      else alerts.hideAlert("connection");
      if (error && this.#state === "finishing") this.#setState("stalled");
    };
    try {
      await this.#stream.run((response) => this.view.handleResponse(response), onConnectionChange);
    } catch (error) {
      alerts.hideAlert("connection");
      if (!this.recordsAfterFailure) this.stop();
      if (this.#state === "recording") this.status.textContent = "Recording in this page only";
      alerts.showError(error.message, createSaveButton());
      await this.#stopped.promise;
      this.#hasUnsavedAudio = true;
      alerts.showError(error.message, createSaveButton());
    }
  }

  #handleAudioBlock(block, audio) {
    audio.appendBlock(block);
    this.#stream?.sendPendingAudio();
    const peak = block.reduce((max, sample) => Math.max(max, Math.abs(sample)), 1) / 32767;
    const level = 1 + (20 * Math.log10(peak)) / METER_RANGE_DB;
    this.meter.value = Math.max(level, this.meter.value * METER_DECAY);
    this.time.textContent = formatTime(audio.seconds);
  }

  #setState(state) {
    const [label, status] = {
      idle: [this.label, ""],
      starting: [this.label, "Opening the microphone…"],
      recording: ["Stop", "Listening"],
      finishing: ["Stop", "Finishing…"],
      stalled: ["Give up", "Waiting for the server…"],
    }[state];
    this.#state = this.control.dataset.state = state;
    this.control.textContent = label;
    this.control.ariaDisabled = state === "starting" || state === "finishing";
    this.status.textContent = status;
  }
}
