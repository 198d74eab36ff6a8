// The default microphone, as blocks of 16-bit samples.

import { sleep } from "../time.js";

const SAMPLE_RATE = 16_000;
const STOP_DELAY_SECONDS = 0.3; // users press Stop during their last syllable
// The models are more accurate on unprocessed audio, and gain control would hide a bad level.
const CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const INSECURE_CONTEXT_MESSAGE = "Browsers give the microphone only to HTTPS and localhost.";
const ERROR_MESSAGES = {
  NotAllowedError: "The microphone is blocked. Allow it for this page, next to the address bar.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone is in use by another program.",
};

export async function openMicrophone(onBlock) {
  if (!isSecureContext) throw new Error(INSECURE_CONTEXT_MESSAGE);
  let stream = await requestMediaStream();
  const context = createAudioContext(stream);
  await context.audioWorklet.addModule(new URL("capture_worklet.js", import.meta.url));
  const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const capture = new AudioWorkletNode(context, "capture", options);
  capture.port.onmessage = ({ data }) => onBlock(data);

  function connectStream() {
    context.createMediaStreamSource(stream).connect(capture);
    // When a headset is unplugged, switch to the new default device.
    stream.getTracks()[0].onended = async () => {
      stream = await requestMediaStream();
      if (context.state === "closed") stopTracks();
      else connectStream();
    };
  }
  const stopTracks = () => stream.getTracks().forEach((track) => track.stop());

  connectStream();
  const wakeLockRequest = navigator.wakeLock?.request().catch(() => null);
  return {
    sampleRate: context.sampleRate,
    async close() {
      await sleep(STOP_DELAY_SECONDS);
      capture.port.onmessage = null;
      stopTracks();
      await context.close();
      (await wakeLockRequest)?.release();
    },
  };
}

async function requestMediaStream() {
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: CONSTRAINTS });
  } catch (error) {
    throw new Error(ERROR_MESSAGES[error.name] ?? error.message);
  }
}

/** Returns a context at `SAMPLE_RATE`, or at the native rate if `stream` cannot be resampled. */
function createAudioContext(stream) {
  const context = new AudioContext({ sampleRate: SAMPLE_RATE });
  try {
    context.createMediaStreamSource(stream);
    return context;
  } catch {
    context.close(); // Firefox cannot resample a microphone
    return new AudioContext();
  }
}
