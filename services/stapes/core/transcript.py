"""Spoken words, written tokens, segments and events.

Every time is a count of samples at `SAMPLE_RATE` from the start of the stream.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from stapes.core.commands import Effect
from stapes.core.wire_tags import wire_tags

SAMPLE_RATE = 16_000
MAX_SPEAKERS = 16
# Audio replayed before a resume offset. It exceeds the longest utterance, so that speech is
# segmented, and so recognized, as it was the first time.
RESUME_CONTEXT_SAMPLES = 32 * SAMPLE_RATE


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


class CorrectionSource(Enum):
    VOCABULARY = auto()
    KEYTERM = auto()
    LANGUAGE_MODEL = auto()
    SECOND_OPINION = auto()
    LLM = auto()
    COMMAND = auto()


@wire_tags("heard source confidence")
@dataclass(frozen=True, slots=True)
class Correction:
    original_text: str
    source: CorrectionSource
    confidence: float


class ReviewReason(Enum):
    AMBIGUOUS_NUMBER = auto()
    DOUBTFUL_NUMBER = auto()
    DOUBTFUL_DRUG = auto()


@wire_tags("reason alternatives")
@dataclass(frozen=True, slots=True)
class ReviewFlag:
    reason: ReviewReason
    alternatives: tuple[str, ...] = ()


@wire_tags("text start end confidence correction doubt written speaker")
@dataclass(frozen=True, slots=True)
class Word:
    text: str
    start: int = 0
    end: int = 0
    confidence: float = 1.0
    correction: Correction | None = None
    review_flag: ReviewFlag | None = None
    # A spelling that the formatter must copy: "GLP-1" for the one word "g l p one".
    written: str | None = None
    speaker: int = 0  # counts from 1; 0 in dictation


class TokenType(Enum):
    WORD = auto()
    PUNCTUATION = auto()
    NUMBER = auto()
    ORDINAL = auto()
    RANGE = auto()
    DATE = auto()
    TIME = auto()
    MEASUREMENT = auto()
    ACRONYM = auto()
    DISFLUENCY = auto()


@wire_tags("text words kind space_before doubt")
@dataclass(frozen=True, slots=True)
class Token:
    """A unit of written text, with the indexes of its source words in the segment."""

    text: str
    words: range
    type: TokenType = TokenType.WORD
    space_before: bool = True
    review_flag: ReviewFlag | None = None


def join_tokens(tokens: tuple[Token, ...]) -> str:
    return "".join(" " * token.space_before + token.text for token in tokens)


@wire_tags("id final words tokens speaker settled language", "Segment")
@dataclass(frozen=True, slots=True)
class Segment:
    """An interim or final result. Interims share the id of the final that replaces them."""

    id: int
    final: bool
    words: tuple[Word, ...]
    tokens: tuple[Token, ...]
    speaker: int = 0
    finalized_offset: int = 0  # in a final: its channel is finalized up to this sample
    language: str = ""

    @property
    def text(self) -> str:
        """The written text, with a leading space if its first token has `space_before`."""
        return join_tokens(self.tokens)

    @property
    def verbatim(self) -> str:
        return " ".join(word.text for word in self.words)


@wire_tags("id slots effect verbatim doubt settled text_before")
@dataclass(frozen=True, slots=True)
class CommandMatch:
    id: str
    slots: tuple[tuple[str, str], ...]  # names and values, in the order spoken
    effect: Effect
    verbatim: str
    review_flag: ReviewFlag | None = None
    finalized_offset: int = 0  # as in a final
    text_before: str = ""  # the text before the cursor, after the effect is applied


class EventType(Enum):
    COMMAND = auto()
    SPEECH_WITHOUT_WORDS = auto()
    CORRECTION_SKIPPED = auto()
    RESTYLING_SKIPPED = auto()
    DIARIZATION_SKIPPED = auto()
    FORMATTING_SKIPPED = auto()
    TRANSCRIPTION_STOPPED = auto()
    SPEECH_QUALITY_ISSUE = auto()
    SPEECH_QUALITY_RECOVERED = auto()
    LONG_SILENCE = auto()
    LONG_SILENCE_RECOVERED = auto()
    WORDS_RECOVERED = auto()


class Cause(Enum):
    NOISE = auto()
    CLIPPING = auto()
    TOO_QUIET = auto()
    COMPETING_SPEECH = auto()
    DEAD_MICROPHONE = auto()


@wire_tags("type start end message command cause channel", "Event")
@dataclass(frozen=True, slots=True)
class Event:
    type: EventType
    start: int
    end: int
    message: str
    command: CommandMatch | None = None
    cause: Cause | None = None
    channel: int = 0


_PUNCTUATION = '.,;:!?"()…'


def normalize_word(word: Word) -> str:
    return word.text.strip(_PUNCTUATION).lower()


def normalize_words(words: Sequence[Word]) -> str:
    return " ".join(map(normalize_word, words))


def get_outer_punctuation(words: Sequence[Word]) -> tuple[str, str]:
    first, last = words[0].text, words[-1].text
    leading = first.removesuffix(first.lstrip(_PUNCTUATION))
    return leading, last.removeprefix(last.rstrip(_PUNCTUATION))
