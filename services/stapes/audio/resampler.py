"""Converts audio of any channel count and sample rate to float tracks at `SAMPLE_RATE`."""

from collections.abc import Sequence
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from stapes.audio.mixer import ChannelMixer
from stapes.core.acoustic import Samples
from stapes.core.audio_format import validate_duration, validate_layout
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import InvalidInputError

Tracks = NDArray[np.float32]  # [tracks, samples], at SAMPLE_RATE

MIX_BLOCK_SECONDS = 0.04  # interval between updates of the downmix weights
MAX_AMPLITUDE = 2.0**16  # some programs save float samples on the 16-bit scale


class Resampler:
    def __init__(self, separate_channel_count: int = 0) -> None:
        """Outputs `separate_channel_count` tracks, or a mono mix if that count is 0."""
        self._separate_channel_count = separate_channel_count
        self._empty = np.zeros((separate_channel_count or 1, 0), np.float32)
        self._rate = SAMPLE_RATE
        self._filters: list[av.AudioResampler] = []
        self._mixer: ChannelMixer | None = None
        self.input_seconds = 0.0  # of audio pushed so far

    def resample_audio(self, channels: NDArray[Any], sample_rate: int) -> Tracks:
        """Returns `channels`, of shape [channels, samples], as float tracks at `SAMPLE_RATE`."""
        validate_layout(sample_rate, len(channels))
        if self._separate_channel_count not in (0, len(channels)):
            raise InvalidInputError(
                f"channel_roles names {self._separate_channel_count} channels, "
                f"but the audio has {len(channels)}"
            )
        self.input_seconds += channels.shape[1] / sample_rate
        validate_duration(self.input_seconds)
        tracks = _convert_to_float(channels)
        if not self._separate_channel_count:
            if self._mixer is None or self._mixer.channel_count != len(tracks):
                self._mixer = ChannelMixer(len(tracks), round(sample_rate * MIX_BLOCK_SECONDS))
            tracks = self._mixer.mix_channels(tracks)
        tail = self._empty
        if sample_rate != self._rate:  # the rate can change in concatenated recordings
            tail, self._rate = self.drain_filters(), sample_rate
        if sample_rate != SAMPLE_RATE and tracks.size:
            if not self._filters:
                self._filters = [av.AudioResampler("flt", "mono", SAMPLE_RATE) for _ in tracks]
            tracks = self._apply_filters([_build_frame(track, sample_rate) for track in tracks])
        return np.concatenate([tail, tracks], axis=1)

    def drain_filters(self) -> Tracks:
        """Returns the samples that the filters still buffer, and resets the filters."""
        tail = self._apply_filters([None] * len(self._filters)) if self._filters else self._empty
        self._filters = []
        return tail

    def _apply_filters(self, frames: Sequence[av.AudioFrame | None]) -> Tracks:
        tracks = []
        for resampler, frame in zip(self._filters, frames, strict=True):
            chunks = (output.to_ndarray()[0] for output in resampler.resample(frame))
            tracks.append(np.concatenate([self._empty[0], *chunks]))
        return np.array(tracks)


def _convert_to_float(channels: NDArray[Any]) -> Tracks:
    floats: Tracks = channels.astype(np.float32, order="C")
    if channels.dtype.kind == "f":
        if not (np.abs(floats) < MAX_AMPLITUDE).all():
            raise InvalidInputError("the audio contains samples that are NaN or out of range")
        return floats
    floats /= 2.0 ** (8 * channels.itemsize - 1)
    return floats - 1 if channels.dtype.kind == "u" else floats


def _build_frame(track: Samples, sample_rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(track[None], format="flt", layout="mono")
    frame.sample_rate = sample_rate
    return frame
