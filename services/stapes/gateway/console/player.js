// Plays spans of a recording, one at a time.

import { sleep } from "./time.js";

// Padding, since a word's timestamps are narrower than its audio.
const PRE_ROLL_SECONDS = 0.15;
const POST_ROLL_SECONDS = 0.3;

const audio = new Audio();
let activeId = 0;
let isBlocked = false;

/** Stops playback. If `shouldBlock`, disables it, so that the microphone cannot capture it. */
export function setPlaybackBlocked(shouldBlock) {
  isBlocked = shouldBlock;
  stopPlayback();
}

export const canPlayAudio = () => !isBlocked;

/** Plays `spans` sequentially from `source`, and resolves when playback ends or is stopped. */
export async function playSpans(source, spans) {
  if (isBlocked) return;
  const playbackId = stopPlayback();
  for (const span of spans) {
    const [start, end] = [Math.max(0, span.start - PRE_ROLL_SECONDS), span.end + POST_ROLL_SECONDS];
    const { blob, startSeconds } = await source.getClip(start, end);
    if (playbackId !== activeId) return;
    URL.revokeObjectURL(audio.src);
    audio.src = URL.createObjectURL(blob);
    audio.currentTime = start - startSeconds;
    try {
      await audio.play();
    } catch {
      if (playbackId === activeId) throw new Error("This browser cannot play the recording.");
    }
    await sleep(end - start);
    if (playbackId !== activeId) return;
    audio.pause();
  }
}

function stopPlayback() {
  audio.pause();
  return ++activeId;
}

addEventListener("keydown", ({ key }) => key === "Escape" && stopPlayback());
