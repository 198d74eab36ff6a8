// The resume state of each stream type. `buildFirstMessage` returns a connection's first message
// and the byte offset of the audio that follows it. `applyResponse` updates the state.

import { parseSeconds } from "../time.js";

// tests/fixtures/resume_cases.json asserts that these values equal the Python client's.
const RESUME_CONTEXT_SECONDS = 32; // replayed, so that speech is segmented as it was the first time
const MAX_TEXT_BEFORE_CHARACTERS = 2000;

function buildLiveConfig(config, { sampleRate }) {
  return { ...config, rawAudio: { sampleRate }, interimResults: true };
}

const getEventKey = ({ type, cause, channel }) => `${type} ${cause} ${channel}`;

/** Tracks a dictation's resume state. A reconnect replays the unfinalized audio. */
export class DictationProtocol {
  path = "/transcribe";
  #hasResponse = false;
  #replay = { settled: "0s", lastSegmentId: 0 };
  #events = [];
  #earlierEvents = []; // received on earlier connections

  /** Creates the state of a dictation of `audio` that continues the text `textBefore`. */
  constructor(config, textBefore, audio) {
    Object.assign(this, { config, textBefore, audio });
  }

  buildFirstMessage() {
    this.#earlierEvents = [...this.#events];
    const settledSeconds = Math.floor(parseSeconds(this.#replay.settled));
    const start = Math.max(0, settledSeconds - RESUME_CONTEXT_SECONDS);
    const keys = this.#events.map(getEventKey);
    const events = this.#events.filter((_, index) => keys.lastIndexOf(keys[index]) === index);
    const config = buildLiveConfig(this.config, this.audio);
    const textBefore = this.textBefore.slice(-MAX_TEXT_BEFORE_CHARACTERS).toWellFormed();
    config.formatting = { ...config.formatting, textBefore };
    // With `replay`, the server would skip a mistyped profile instead of rejecting it.
    if (this.#hasResponse) config.replay = { ...this.#replay, audioStart: `${start}s`, events };
    return { message: { config }, offset: this.audio.getByteOffset(start) };
  }

  /** Returns whether one of `#earlierEvents` has the key of `event` and spans its midpoint. */
  isDuplicateEvent({ event }) {
    if (!event) return false;
    const midpoint = (parseSeconds(event.start) + parseSeconds(event.end)) / 2;
    return this.#earlierEvents
      .filter((earlier) => getEventKey(earlier) === getEventKey(event))
      .some(({ start, end }) => parseSeconds(start) <= midpoint && midpoint <= parseSeconds(end));
  }

  applyResponse({ config, segment, event }) {
    if (config?.profile && !this.#hasResponse) {
      // Pin the echoed options, since the profile may change. Its lists and prompts are read again.
      const { replacements, restylePrompt, ...formatting } = config.formatting;
      const { specialty, prompt, examples, ...correction } = config.correction ?? {};
      this.config = { ...this.config, language: config.language, formatting, correction };
    } else if (segment?.isFinal) {
      this.#replay.lastSegmentId = segment.id;
      this.#advanceOffset(segment.settled, this.textBefore + segment.text);
    } else if (event?.command) {
      this.#advanceOffset(event.command.settled, event.command.textBefore);
    } else if (event) {
      this.#events.push(event);
    }
    this.#hasResponse = true;
  }

  #advanceOffset(settled, textBefore) {
    if (parseSeconds(settled) > parseSeconds(this.#replay.settled)) this.#replay.settled = settled;
    this.textBefore = textBefore.slice(-MAX_TEXT_BEFORE_CHARACTERS);
  }
}

/** Tracks a conversation's resume state. A reconnect resends only the unacknowledged bytes. */
export class ConversationProtocol {
  path = "/streams";
  #idempotencyKey = crypto.randomUUID();
  #resume = { interactionId: "", audioOffset: 0, lastSegmentId: 0, eventCount: 0 };

  constructor(config, audio) {
    this.config = buildLiveConfig(config, audio);
  }

  buildFirstMessage() {
    const resume = this.#resume;
    const start = { config: this.config, idempotencyKey: this.#idempotencyKey };
    return { message: resume.interactionId ? { resume } : { start }, offset: resume.audioOffset };
  }

  applyResponse({ started, acknowledged, segment, event }) {
    const resume = this.#resume;
    if (started) resume.interactionId = started.id;
    if (acknowledged) resume.audioOffset = Math.max(resume.audioOffset, Number(acknowledged));
    if (segment?.isFinal) resume.lastSegmentId = segment.id;
    if (event) resume.eventCount += 1;
  }
}
