"""The request and the result of speaker adaptation, which runs where the model is loaded."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from stapes.core.acoustic import Samples
from stapes.core.wire_tags import wire_tags
from stapes.errors import InvalidInputError


@wire_tags("language clips")
@dataclass(frozen=True, slots=True)
class AdaptationRequest:
    language: str
    clips: tuple[tuple[Samples, str], ...]  # each with its corrected text


@wire_tags("file seconds words errors_before errors_after")
@dataclass(frozen=True, slots=True)
class AdaptationResult:
    file: bytes
    seconds: float
    word_count: int  # held out, as are the error counts
    errors_before: int
    errors_after: int


AdaptationRunner = Callable[[AdaptationRequest], Awaitable[AdaptationResult]]


async def reject_adaptation(_: AdaptationRequest) -> AdaptationResult:
    raise InvalidInputError("this service has no model to adapt")
