// Streams a recording over a WebSocket, and reconnects until the server ends the stream.

import { ApiError, openSocket, signIn } from "../api.js";
import { sleep } from "../time.js";

const RETRYABLE_STATUSES = ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"];
const [MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS] = [0.2, 3];
const STALL_TIMEOUT_MS = 20_000; // a connection that accepts no byte for this long is dead
const MAX_BUFFERED_BYTES = 1 << 20;
const SEND_INTERVAL_MS = 100;

/** Streams the RecordingBuffer `audio`, and resumes with the state that `protocol` tracks. */
export class LiveStream {
  #connection = null;
  #isEnding = false;
  #isAborted = false;

  constructor(protocol, audio) {
    Object.assign(this, { protocol, audio });
  }

  /** Resolves when the stream ends. Passes `onConnectionChange` an error, or null if online. */
  async run(onResponse, onConnectionChange) {
    let delaySeconds = MIN_BACKOFF_SECONDS;
    while (!this.#isAborted) {
      const error = await this.#runConnection((response) => {
        if (!response.config && !response.started) delaySeconds = MIN_BACKOFF_SECONDS;
        onConnectionChange(null);
        if (this.protocol.isDuplicateEvent?.(response)) return;
        onResponse(response);
        this.protocol.applyResponse(response);
      });
      if (!error) return;
      const needsKey = error.status === "UNAUTHENTICATED";
      if (!needsKey && !RETRYABLE_STATUSES.includes(error.status)) throw error;
      onConnectionChange(error);
      if (needsKey) await signIn();
      await sleep(delaySeconds);
      delaySeconds = Math.min(2 * delaySeconds, MAX_BACKOFF_SECONDS);
    }
    throw new Error("The end of the recording was not transcribed.");
  }

  endAudio() {
    this.#isEnding = true;
    this.sendPendingAudio();
  }

  abortStream() {
    this.#isAborted = true;
    this.#connection?.dropConnection();
  }

  /** Sends the unsent audio, and drops a connection that has stalled for `STALL_TIMEOUT_MS`. */
  sendPendingAudio() {
    const connection = this.#connection;
    if (!connection) return;
    const { socket } = connection;
    const isOpen = socket.readyState === WebSocket.OPEN;
    const hasUnsentAudio = () => connection.sentBytes < this.audio.byteLength;
    while (isOpen && hasUnsentAudio() && socket.bufferedAmount < MAX_BUFFERED_BYTES) {
      const bytes = this.audio.readBlock(connection.sentBytes);
      socket.send(bytes);
      connection.sentBytes += bytes.length;
    }
    if (isOpen && this.#isEnding && !hasUnsentAudio() && !connection.hasEnded) {
      socket.send(JSON.stringify({ end: {} }));
      connection.hasEnded = true;
    }
    const flushedBytes = connection.sentBytes - socket.bufferedAmount;
    const hasProgress = !socket.bufferedAmount || flushedBytes !== connection.flushedBytes;
    if (isOpen && hasProgress) connection.activeTime = Date.now();
    connection.flushedBytes = flushedBytes;
    if (Date.now() - connection.activeTime > STALL_TIMEOUT_MS) connection.dropConnection();
  }

  /** Resolves with the error that closed the connection, or with null at the end of the stream. */
  #runConnection(onResponse) {
    return new Promise((resolve) => {
      const socket = openSocket(this.protocol.path);
      const timer = setInterval(() => this.sendPendingAudio(), SEND_INTERVAL_MS);
      const closeConnection = (error) => {
        clearInterval(timer);
        this.#connection = socket.onmessage = socket.onclose = null;
        socket.close();
        resolve(error);
      };
      const lostError = { status: "UNAVAILABLE", message: "The connection was lost." };
      const dropConnection = () => closeConnection(new ApiError(lostError));
      const connection = { socket, dropConnection, sentBytes: 0, activeTime: Date.now() };
      this.#connection = connection;
      socket.onclose = dropConnection;
      socket.onopen = () => {
        const { message, offset } = this.protocol.buildFirstMessage();
        socket.send(JSON.stringify(message));
        connection.sentBytes = offset;
      };
      socket.onmessage = ({ data }) => {
        const response = JSON.parse(data);
        connection.activeTime = Date.now();
        if (response.error) return closeConnection(new ApiError(response.error));
        onResponse(response);
        if (!response.ended) return;
        closeConnection(this.#isEnding ? null : new Error("It was ended elsewhere."));
      };
    });
  }
}
