"""Decodes headerless PCM."""

import numpy as np

from stapes.audio.resampler import Resampler, Tracks
from stapes.core.audio_format import PcmFormat
from stapes.errors import InvalidInputError


class PcmDecoder:
    """Decodes PCM incrementally. A chunk may end at any byte, even inside a sample."""

    def __init__(self, pcm_format: PcmFormat, separate_channel_count: int = 0) -> None:
        self._pcm = pcm_format
        self._dtype = np.dtype(pcm_format.encoding.value)
        self._resampler = Resampler(separate_channel_count)
        self._remainder = b""

    def decode_chunk(self, chunk: bytes) -> Tracks:
        data = self._remainder + chunk
        size = len(data) - len(data) % (self._dtype.itemsize * self._pcm.channels)
        self._remainder = data[size:]
        interleaved = np.frombuffer(data[:size], self._dtype).reshape(-1, self._pcm.channels)
        return self._resampler.resample_audio(interleaved.T, self._pcm.sample_rate)

    def finish_decoding(self) -> Tracks:
        if self._remainder:
            raise InvalidInputError("the audio is truncated: it ends inside a sample")
        return self._resampler.drain_filters()
