"""Encodes and decodes the speaker adaptation file that docs/reference/api.md describes.

Every release must read all earlier versions. A change to the meaning of the weights requires a new
`FORMAT_VERSION`, and the decoder of the old version must be kept.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from stapes.core.acoustic import Adaptation
from stapes.errors import InvalidInputError

FORMAT_NAME = "stapes-speaker"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**20


def encode_adaptation(adaptation: Adaptation) -> bytes:
    weights = adaptation.weights.astype(np.float16)
    header = {
        "format": FORMAT_NAME,
        "version": str(FORMAT_VERSION),
        "model": adaptation.model,
        "crc32": str(zlib.crc32(weights.tobytes())),
    }
    return safetensors.numpy.save({"weights": weights}, header)


def decode_adaptation(content: bytes) -> Adaptation:
    try:
        # safetensors reads metadata only from a path.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        if len(content) > MAX_FILE_BYTES or header["format"] != FORMAT_NAME:
            raise ValueError
        if int(header["version"]) > FORMAT_VERSION:
            raise InvalidInputError("adaptation: the file is from a later release; upgrade Stapes")
        weights = safetensors.numpy.load(content)["weights"]
        is_intact = header["crc32"] == str(zlib.crc32(weights.tobytes()))
        if not (is_intact and weights.dtype == np.float16 and np.isfinite(weights).all()):
            raise ValueError
        return Adaptation(header["model"], weights)
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        message = "adaptation: the file is corrupt, or not from `stapes adapt speaker`"
        raise InvalidInputError(message) from None


def read_adaptation_file(path: Path) -> bytes:
    """Returns the bytes at `path`. Raises InvalidInputError if reading or decoding fails."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        decode_adaptation(content)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    return content
