"""Computes signal statistics over the last two seconds of one channel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE
from stapes.gateway.segmentation.endpointer import HIGH_SPEECH_PROBABILITY, ONSET_THRESHOLD
from stapes.models.vad.detector import FRAME_SAMPLES

WINDOW_FRAMES = 64
FFT_SIZE = 2 * FRAME_SAMPLES  # zero-padded, so that the autocorrelation does not wrap around
# Pairs of critical bands within the telephone band, so that results do not depend on sample rate.
BAND_EDGE_BINS = np.array([200, 400, 630, 920, 1270, 1720, 2320, 3400]) * FFT_SIZE // SAMPLE_RATE
SPEECH_BINS = slice(80 * FFT_SIZE // SAMPLE_RATE, BAND_EDGE_BINS[-1])
PITCH_LAGS = slice(SAMPLE_RATE // 400, SAMPLE_RATE // 70)  # in samples
POWER_EPSILON = 1e-11  # below 16-bit quantization noise
DECIMATION_FACTOR = 3  # sufficient to estimate the amplitude distribution

HANN_WINDOW = np.hanning(FRAME_SAMPLES).astype(np.float32)
HANN_ENERGY = HANN_WINDOW @ HANN_WINDOW
# Compensates for the decay with lag that the window alone causes (Boersma, 1993).
HANN_AUTOCORRELATION = np.correlate(HANN_WINDOW, HANN_WINDOW, "full")[-FRAME_SAMPLES:] / HANN_ENERGY
LOG2_PITCH_LAGS = np.log2(np.arange(PITCH_LAGS.start, PITCH_LAGS.stop, dtype=np.float32))
OCTAVE_COST = 0.1  # voicing penalty per octave, since multiples of a period correlate equally well
UNVOICED_THRESHOLD, VOICED_THRESHOLD = 0.6, 0.75
MIN_VOICED_FRAMES = 5  # to estimate the voiced level
SILENCE_DBFS = -120.0

FRAME_DTYPE = np.dtype(
    [
        ("speech", "f4"),  # VAD probability
        ("peak_to_peak", "f4"),
        ("level", "f4"),  # dBFS, over all bands
        ("bands", "f4", len(BAND_EDGE_BINS) - 1),  # dBFS
        ("voicing", "f4"),  # maximum normalized autocorrelation over `PITCH_LAGS`
        ("period", "f4"),  # log2 of the pitch period
    ]
)
FrameFeatures = NDArray[np.void]


@dataclass(frozen=True, slots=True)
class WindowStats:
    sample_count: int
    speech_ratio: float  # fraction of frames
    confident_speech_ratio: float
    level_dbfs: float  # 90th percentile of the frame levels
    floor_dbfs: float  # 25th percentile
    voiced_dbfs: float  # 75th percentile over voiced speech frames
    unvoiced_dbfs: float  # maximum over the other frames between them
    modulation_db: float  # mean per-band range between loud and soft frames; noise reduces it
    voicing: float  # amplitude-weighted mean; interference reduces it
    low_level_voicing: float  # mean of the softest third of the frames; a second voice raises it
    pitch_std_octaves: float  # larger for two voices than for one
    amplitude_p998: float  # percentiles of the absolute sample values
    amplitude_p99: float
    amplitude_p96: float


class SignalMeter:
    def __init__(self) -> None:
        self._audio: list[Samples] = []  # not measured yet
        self._probabilities: list[float] = []
        self._frames: FrameFeatures = np.zeros(0, FRAME_DTYPE)
        self._amplitudes = np.zeros(0, np.float32)

    @property
    def has_frames(self) -> bool:
        return bool(len(self._frames))

    def add_audio(self, audio: Samples, probabilities: list[float]) -> None:
        """Buffers `audio` and `probabilities`, which has one VAD output per completed frame."""
        self._audio.append(audio)
        self._probabilities += probabilities

    def clear_buffer(self) -> None:
        self._audio, self._probabilities = [], []

    def measure_frames(self) -> FrameFeatures:
        """Moves the buffered audio into the window, and returns the new frames' features."""
        if not self._probabilities:
            return self._frames[:0]
        sample_count = len(self._probabilities) * FRAME_SAMPLES
        audio, remainder = np.split(np.concatenate(self._audio), [sample_count])
        frames = _compute_frame_features(audio.reshape(-1, FRAME_SAMPLES), self._probabilities)
        self._audio, self._probabilities = [remainder], []
        self._frames = np.concatenate([self._frames, frames], dtype=FRAME_DTYPE)[-WINDOW_FRAMES:]
        amplitudes = np.concatenate([self._amplitudes, np.abs(audio[::DECIMATION_FACTOR])])
        self._amplitudes = amplitudes[-WINDOW_FRAMES * FRAME_SAMPLES // DECIMATION_FACTOR :]
        return frames

    def compute_stats(self) -> WindowStats:  # requires `has_frames`
        frames, count, speech = self._frames, len(self._frames), self._frames["speech"]
        order, bands = frames["level"].argsort(), np.sort(frames["bands"], axis=0)
        low_index, high_index = count // 10, count * 9 // 10
        weights = 10 ** (frames["level"] / 20)
        amplitudes = np.sort(self._amplitudes)
        low_level_voicing = frames["voicing"][order[: 1 + count // 3]]
        periods = frames["period"][frames["voicing"] > VOICED_THRESHOLD]
        voiced_dbfs, unvoiced_dbfs = _measure_voiced_and_unvoiced_levels(frames)
        return WindowStats(
            sample_count=count * FRAME_SAMPLES,
            speech_ratio=np.count_nonzero(speech >= ONSET_THRESHOLD) / count,
            confident_speech_ratio=np.count_nonzero(speech >= HIGH_SPEECH_PROBABILITY) / count,
            level_dbfs=float(frames["level"][order[high_index]]),
            floor_dbfs=float(frames["level"][order[count // 4]]),
            voiced_dbfs=voiced_dbfs,
            unvoiced_dbfs=unvoiced_dbfs,
            modulation_db=float((bands[high_index] - bands[low_index]).sum() / bands.shape[1]),
            voicing=float(weights @ frames["voicing"] / weights.sum()),
            low_level_voicing=float(low_level_voicing.sum() / len(low_level_voicing)),
            pitch_std_octaves=float(periods.std()) if len(periods) else 0,
            amplitude_p998=float(amplitudes[-1 - len(amplitudes) // 500]),
            amplitude_p99=float(amplitudes[-1 - len(amplitudes) // 100]),
            amplitude_p96=float(amplitudes[-1 - len(amplitudes) // 25]),
        )


def _measure_voiced_and_unvoiced_levels(frames: FrameFeatures) -> tuple[float, float]:
    is_speech = frames["speech"] >= ONSET_THRESHOLD
    voiced_indices = np.flatnonzero(is_speech & (frames["voicing"] > VOICED_THRESHOLD))
    if len(voiced_indices) < MIN_VOICED_FRAMES:
        return SILENCE_DBFS, SILENCE_DBFS
    is_unvoiced = ~is_speech | (frames["voicing"] < UNVOICED_THRESHOLD)
    unvoiced_levels = np.where(is_unvoiced, frames["level"], SILENCE_DBFS)
    voiced_level = np.sort(frames["level"][voiced_indices])[len(voiced_indices) * 3 // 4]
    return float(voiced_level), float(unvoiced_levels[voiced_indices[0] : voiced_indices[-1]].max())


def _compute_frame_features(audio: Samples, probabilities: list[float]) -> FrameFeatures:
    padded = np.zeros((len(audio), FFT_SIZE), np.float32)  # `rfft` is half as fast if it pads
    padded[:, :FRAME_SAMPLES] = (audio - audio.mean(axis=1, keepdims=True)) * HANN_WINDOW
    spectra = np.fft.rfft(padded, norm="ortho")
    power = np.zeros(spectra.shape, np.float32)
    power[:, SPEECH_BINS] = np.abs(spectra[:, SPEECH_BINS]) ** 2 * (2 / HANN_ENERGY)
    bands = np.add.reduceat(power, BAND_EDGE_BINS[:-1], axis=1) + POWER_EPSILON
    correlation = np.fft.irfft(power, norm="forward")
    energy = correlation[:, :1] + POWER_EPSILON
    voicing = correlation[:, PITCH_LAGS] / HANN_AUTOCORRELATION[PITCH_LAGS] / energy
    frames = np.empty(len(audio), FRAME_DTYPE)
    frames["speech"] = probabilities
    frames["peak_to_peak"] = np.ptp(audio, axis=1)
    frames["level"] = 10 * np.log10(bands.sum(axis=1))
    frames["bands"] = 10 * np.log10(bands)
    frames["voicing"] = np.minimum(voicing.max(axis=1), 1)
    frames["period"] = LOG2_PITCH_LAGS[(voicing - OCTAVE_COST * LOG2_PITCH_LAGS).argmax(axis=1)]
    return frames
