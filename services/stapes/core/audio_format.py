"""The raw PCM format, and the limits on the audio of one stream."""

from dataclasses import dataclass
from enum import Enum

from stapes.core.transcript import SAMPLE_RATE
from stapes.core.wire_tags import wire_tags
from stapes.errors import InvalidInputError, TooLongError

MAX_HOURS = 8
MAX_BYTES = 2 * 1024**3
SAMPLE_RATES = range(8_000, 96_001)
MAX_CHANNELS = 64


def validate_duration(duration_seconds: float) -> None:
    if duration_seconds > MAX_HOURS * 3600:
        raise TooLongError(f"the audio is longer than the limit of {MAX_HOURS} hours")


def validate_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise TooLongError(f"the audio is larger than the limit of {MAX_BYTES >> 30} GB")


def validate_layout(sample_rate: int, channel_count: int) -> None:
    if sample_rate not in SAMPLE_RATES:
        raise InvalidInputError(
            f"sample_rate is {sample_rate} Hz, outside {SAMPLE_RATES[0]} to {SAMPLE_RATES[-1]} Hz"
        )
    if not 1 <= channel_count <= MAX_CHANNELS:
        raise InvalidInputError(f"channels is {channel_count}, outside 1 to {MAX_CHANNELS}")


class Encoding(Enum):
    S16LE = "<i2"
    F32LE = "<f4"


@wire_tags("encoding sample_rate channels")
@dataclass(frozen=True, slots=True)
class PcmFormat:
    encoding: Encoding = Encoding.S16LE
    sample_rate: int = SAMPLE_RATE
    channels: int = 1

    def __post_init__(self) -> None:
        validate_layout(self.sample_rate, self.channels)
