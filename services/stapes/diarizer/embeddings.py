"""Speaker embeddings of an utterance's phrases: the only acoustic data that diarization stores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stapes.errors import InvalidInputError
from stapes.models.speaker.features import EMBEDDING_SIZE

# Increment when the layout or the model changes: embeddings of two models are not comparable.
FORMAT_VERSION = b"\x01"
PHRASE_DTYPE = np.dtype(
    [
        ("start", "<i8"),
        ("end", "<i8"),
        ("words", "<u2"),
        ("ending", "u1"),  # a `BoundaryType`
        ("embedding", "u1", EMBEDDING_SIZE),  # the scale is arbitrary
    ]
)


@dataclass(frozen=True, slots=True, eq=False)
class SpeakerEmbeddings:
    phrases: NDArray[np.void]  # PHRASE_DTYPE, in time order

    def to_bytes(self) -> bytes:
        return FORMAT_VERSION + self.phrases.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        if content[:1] != FORMAT_VERSION or (len(content) - 1) % PHRASE_DTYPE.itemsize:
            raise InvalidInputError("the speaker embeddings are corrupt, or from another version")
        return cls(np.frombuffer(content[1:], PHRASE_DTYPE))
