"""The items that stages exchange. A stage forwards, in order, items that it does not handle."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from stapes.core.acoustic import AcousticOutput, Samples
from stapes.core.commands import Command
from stapes.core.keyterms import Keyterm
from stapes.core.transcript import Cause, Event, Segment, Word
from stapes.core.wire_tags import wire_tags


@dataclass(frozen=True, slots=True)
class Flush:
    """A request to finalize all audio received so far."""


@wire_tags("keyterms", "NewKeyterms")
@dataclass(frozen=True, slots=True)
class KeytermsUpdate:
    keyterms: tuple[Keyterm, ...]


@wire_tags("commands", "NewCommands")
@dataclass(frozen=True, slots=True)
class CommandsUpdate:
    commands: tuple[Command, ...]


class UtteranceState(Enum):
    SPEAKING = auto()  # a snapshot, for an interim
    PAUSED = auto()  # the audio that will be final unless speech resumes
    CUT = auto()  # final, but the speech continues: the next utterance repeats the last seconds
    FINISHED = auto()

    @property
    def final(self) -> bool:
        return self in (UtteranceState.CUT, UtteranceState.FINISHED)


class VadConfidence(Enum):
    LOW = auto()  # no confident frame and only brief activity, as for a cough
    MEDIUM = auto()  # few confident frames, as for background speech
    HIGH = auto()


@wire_tags("audio start end progress overlap channel clarity language suspect", "Utterance")
@dataclass(frozen=True, slots=True)
class Utterance:
    audio: Samples  # may extend past `end`, with silence added after a flush
    start: int
    end: int
    state: UtteranceState
    overlap: int = 0  # samples at the end that the next utterance repeats
    channel: int = 0
    vad_confidence: VadConfidence = VadConfidence.HIGH
    language: str = ""  # set by the recognizer: the requested language, or the detected one
    suspected_cause: Cause | None = None  # reported if word confidence is low

    @property
    def final(self) -> bool:
        return self.state.final


@wire_tags("words evidence utterance keyterms settled", "Recognized")
@dataclass(frozen=True, slots=True)
class RecognitionResult:
    words: tuple[Word, ...]
    acoustic_output: AcousticOutput
    utterance: Utterance
    keyterms: tuple[Keyterm, ...] = ()  # those active for this utterance
    finalized_offset: int = 0  # the sample from which the next final utterance takes its words

    @property
    def final(self) -> bool:
        return self.utterance.final

    def strip_audio(self) -> "RecognitionResult":
        return replace(self, utterance=replace(self.utterance, audio=np.zeros(0, np.float32)))

    def strip_acoustic_output(self) -> "RecognitionResult":
        """Returns a copy without `keyterms` and the words and frames of `acoustic_output`."""
        output = replace(self.acoustic_output, words=(), frames=np.zeros(0, np.float32))
        return replace(self, acoustic_output=output, keyterms=())


@wire_tags("channel", "LongPause")
@dataclass(frozen=True, slots=True)
class LongPause:
    """A silence after which speech does not continue a number or a phrase."""

    channel: int = 0


@wire_tags("offset ended", "Drained")
@dataclass(frozen=True, slots=True)
class Drained:
    """Acknowledges a flush or the end of the audio: everything before `offset` is final."""

    offset: int
    ended: bool = False


@wire_tags("voiceprints", "Voices")
@dataclass(frozen=True, slots=True)
class DiarizerCheckpoint:
    """The speaker embeddings of one utterance, from which the diarizer can resume."""

    speaker_embeddings: bytes


@wire_tags("starts ends speakers", "Hindsight")
@dataclass(frozen=True, slots=True, eq=False)
class FinalDiarization:
    """The 1-based speaker number of each phrase, clustered over the whole conversation."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    speakers: NDArray[np.intp]

    def get_speaker(self, start: int, end: int) -> int:
        """Returns the speaker with maximum overlap with [`start`, `end`), the nearest one, or 1."""
        first_index = max(int(np.searchsorted(self.ends, start)) - 1, 0)
        nearby = slice(first_index, int(np.searchsorted(self.starts, end)) + 1)
        overlaps = np.minimum(self.ends[nearby], end) - np.maximum(self.starts[nearby], start)
        if not len(overlaps):
            return 1
        if overlaps.max() <= 0:
            return int(self.speakers[nearby][overlaps.argmax()])
        return int(np.bincount(self.speakers[nearby], overlaps.clip(0)).argmax())


@wire_tags("offset", "HeardUntil")
@dataclass(frozen=True, slots=True)
class RecognitionProgress:
    """The number of samples recognized so far, while words are buffered until the audio ends."""

    offset: int


PipelineInput = bytes | Flush | KeytermsUpdate | CommandsUpdate
RecognizerInput = Utterance | LongPause | Drained | KeytermsUpdate | CommandsUpdate | Event
Passthrough = Drained | Event | DiarizerCheckpoint | FinalDiarization | RecognitionProgress
RecognizerOutput = RecognitionResult | LongPause | CommandsUpdate | Passthrough
PipelineOutput = Segment | Passthrough
