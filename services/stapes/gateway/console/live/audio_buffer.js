// All the audio of one recording, kept in memory for replay, playback and download.

import { encodeWav } from "../wav.js";

export class RecordingBuffer {
  #blocks = [];
  sampleRate = 0;
  byteLength = 0;

  /** Appends `samples` as one block. All blocks must have the same length. */
  appendBlock(samples) {
    this.#blocks.push(new Uint8Array(samples.buffer));
    this.byteLength += samples.byteLength;
  }

  get seconds() {
    return this.byteLength / this.getByteOffset(1);
  }

  getByteOffset(seconds) {
    return 2 * Math.round(seconds * this.sampleRate);
  }

  /** Returns the bytes from `offset` to the end of its block. */
  readBlock(offset) {
    const { length } = this.#blocks[0];
    return this.#blocks[Math.floor(offset / length)].subarray(offset % length);
  }

  getClip(start = 0, end = this.seconds) {
    const first = this.getByteOffset(start);
    const stop = Math.min(this.getByteOffset(end), this.byteLength);
    const chunks = [];
    for (let offset = first; offset < stop; offset += chunks.at(-1).length) {
      chunks.push(this.readBlock(offset));
    }
    return { blob: encodeWav(new Blob(chunks), this), startSeconds: start };
  }
}
