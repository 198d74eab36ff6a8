// Runs on the audio thread, and posts fixed-size blocks of 16-bit samples.

const BLOCK_SAMPLES = 1024;

class CaptureProcessor extends AudioWorkletProcessor {
  block = new Int16Array(BLOCK_SAMPLES);
  sampleCount = 0;

  process([[samples = new Float32Array(128)]]) {
    for (const sample of samples) {
      this.block[this.sampleCount++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.sampleCount === BLOCK_SAMPLES) {
        this.port.postMessage(this.block);
        this.sampleCount = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
