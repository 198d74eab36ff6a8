"""Downmixes multichannel audio to mono without attenuating the speech."""

import numpy as np
from numpy.typing import NDArray

ANTIPHASE_CORRELATION = -0.5


class ChannelMixer:
    """Mixes channels with adaptive weights, which preserve antiphase and single-channel speech.

    The weights depend only on earlier blocks, so there is no latency or dependence on chunk size.
    """

    def __init__(self, channel_count: int, block_samples: int) -> None:
        self.channel_count = channel_count
        self._block = np.zeros((channel_count, block_samples))
        self._offset = 0
        self._products = np.zeros((channel_count, channel_count))
        self._weights = np.full(channel_count, 1 / channel_count)

    def mix_channels(self, channels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Returns the mono mix of `channels` as an array of shape [1, samples]."""
        if self.channel_count == 1:
            return channels
        mixed, start = np.empty((1, channels.shape[1]), np.float32), 0
        while (chunk := channels[:, start : start + self._block.shape[1] - self._offset]).size:
            count = chunk.shape[1]
            mixed[0, start : start + count] = self._weights @ chunk
            self._block[:, self._offset : self._offset + count] = chunk
            start, self._offset = start + count, (self._offset + count) % self._block.shape[1]
            if not self._offset:
                self._update_weights()
        return mixed

    def _update_weights(self) -> None:
        self._products += self._block @ self._block.T
        levels = np.sqrt(self._products.diagonal())
        loudest = levels.argmax()
        if levels[loudest]:
            threshold = ANTIPHASE_CORRELATION * levels * levels[loudest]
            signs = np.where(self._products[loudest] < threshold, -1, 1)
            # The first loud channel keeps its sign, so a tie for the loudest flips nothing.
            signs *= signs[(levels > levels[loudest] / 2).argmax()]
            self._weights = signs * levels[loudest] / levels.sum()
