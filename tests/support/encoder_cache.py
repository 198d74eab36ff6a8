"""Shares Parakeet encoder outputs between the tests of one process.

The real encoder runs once for each distinct checkpoint, clip and adaptation. The cache key covers
every sample, so a pipeline that cuts its audio differently gets its own result.
"""

import hashlib
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from stapes.models.acoustic.parakeet import encoder


@contextmanager
def share_encoder_outputs():
    cache, load_network = SimpleNamespace(is_enabled=True, outputs={}), encoder.load_network

    def load_cached_network(directory, *arguments):
        network = load_network(directory, *arguments)

        def run_network(audio, weights):
            if not cache.is_enabled:
                return network(audio, weights)
            weight_bytes = b"" if weights is None else weights.tobytes()
            key = directory, len(audio), hashlib.sha256(audio.tobytes() + weight_bytes).digest()
            if key not in cache.outputs:
                cache.outputs[key] = network(audio, weights)
            return cache.outputs[key].copy()

        return run_network

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoder, "load_network", load_cached_network)
        yield cache
