"""The pipeline stages that can run in another process."""

from collections.abc import Callable
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the command line imports this module, and starts without NumPy or asyncio
    from stapes.core.async_streams import Stream
    from stapes.core.stream_config import StreamConfig

Stage = Callable[["Stream[Any]", "StreamConfig"], "Stream[Any]"]


class StageName(StrEnum):
    RECOGNIZE = auto()
    CORRECT = auto()
    DIARIZE = auto()
    FORMAT = auto()
    RESTYLE = auto()
