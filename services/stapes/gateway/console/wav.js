/** Returns a WAV Blob of raw `samples`, whose format is a RawAudio message. */
export function encodeWav(samples, { sampleRate, channels = 1, encoding }) {
  const isFloat = encoding === "ENCODING_F32LE";
  const sampleBytes = isFloat ? 4 : 2;
  const header = [
    "RIFF",
    Uint32Array.of(36 + samples.size),
    "WAVEfmt ",
    Uint32Array.of(16),
    Uint16Array.of(isFloat ? 3 : 1, channels),
    Uint32Array.of(sampleRate, sampleRate * channels * sampleBytes),
    Uint16Array.of(channels * sampleBytes, 8 * sampleBytes),
    "data",
    Uint32Array.of(samples.size),
  ];
  return new Blob([...header, samples], { type: "audio/wav" });
}
