"""The bundled dictation sample, used to warm up and benchmark models."""

from importlib.resources import files

import numpy as np

from stapes.audio.container import decode_container
from stapes.core.acoustic import Samples


def load_sample_speech() -> Samples:
    data = (files("stapes.audio") / "sample.flac").read_bytes()
    return np.concatenate(list(decode_container(iter([data]))))
