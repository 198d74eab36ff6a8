"""`StreamConfig`, and the methods that update its `ResumeState`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stapes.core.acoustic import Adaptation
from stapes.core.attachments import Attachment
from stapes.core.audio_format import PcmFormat
from stapes.core.commands import Command
from stapes.core.formatting_options import FormattingOptions
from stapes.core.keyterms import Keyterm
from stapes.core.transcript import RESUME_CONTEXT_SAMPLES, SAMPLE_RATE, Event, to_samples
from stapes.core.wire_tags import wire_tags

MAX_TEXT_BEFORE_CHARACTERS = 2000


@wire_tags("heard spoken")
@dataclass(frozen=True, slots=True)
class CorrectionExample:
    heard: str
    spoken: str


@wire_tags("vocabulary second_opinion llm specialty prompt examples")
@dataclass(frozen=True, slots=True)
class Correctors:
    vocabulary: bool = True
    second_opinion: bool = False
    llm: bool = False
    specialty: str = ""
    prompt: str = ""
    examples: tuple[CorrectionExample, ...] = ()

    @property
    def needs_corrector(self) -> bool:
        """Whether `second_opinion` or `llm` is enabled. Both run in the corrector stage."""
        return self.second_opinion or self.llm


@wire_tags("audio_start settled last_id last_speaker voiceprints events")
@dataclass(frozen=True, slots=True)
class ResumeState:
    """The state from which a stream resumes. The defaults denote the start of a stream."""

    audio_start: int = 0  # the sample at which the bytes of this call begin
    finalized_offsets: Mapping[int, int] = field(default_factory=dict)  # samples, by channel
    last_id: int = 0
    last_speaker: int = 0
    speaker_embeddings: Sequence[bytes] = ()
    events: tuple[Event, ...] = ()  # the latest event of each audio-health issue


@wire_tags("language_model adaptation")
@dataclass(frozen=True, slots=True)
class ProfileModels:
    """A profile's model files. The recognizer ignores a file incompatible with the stream."""

    language_model: Attachment | None = None
    adaptation: Attachment | None = None

    def map_files(self, transform: Callable[[Attachment], Attachment]) -> "ProfileModels":
        files = self.language_model, self.adaptation
        return ProfileModels(*(file and transform(file) for file in files))


@wire_tags(
    "language pcm recorded interims style text_before restyle_prompt keyterms commands"
    " correctors adaptation conversation speaker_count channel_roles long_silence resume"
    " profile_models",
    "Config",
)
@dataclass(frozen=True, slots=True)
class StreamConfig:
    language: str = "en"
    pcm: PcmFormat | None = None
    recorded: bool = False
    interims: bool = False
    formatting: FormattingOptions = field(default_factory=FormattingOptions)
    text_before: str = ""
    restyle_prompt: str = ""
    keyterms: tuple[Keyterm, ...] = ()
    commands: tuple[Command, ...] = ()
    correctors: Correctors = field(default_factory=Correctors)
    adaptation: Adaptation | None = None  # speaker adaptation
    conversation: bool = False
    speaker_count: int | None = None
    channel_roles: tuple[str, ...] = ()  # if given, each channel is one speaker
    long_silence_samples: int = to_samples(10)  # non-speech duration that raises LONG_SILENCE
    resume: ResumeState = field(default_factory=ResumeState)
    profile_models: ProfileModels = field(default_factory=ProfileModels)

    @property
    def replay_start_seconds(self) -> int:
        """The stream time in seconds from which raw audio is replayed to resume every channel."""
        channels = range(len(self.channel_roles) or 1)
        offset = min(self.resume.finalized_offsets.get(channel, 0) for channel in channels)
        return max(0, offset - RESUME_CONTEXT_SAMPLES) // SAMPLE_RATE

    def apply_final(self, id: int, text: str, offset: int, speaker: int | None) -> "StreamConfig":
        """Returns the config that resumes after a final whose finalized offset is `offset`.

        `speaker` is 0 in dictation, and None for a final without words, whose channel is unknown.
        """
        if speaker is None:
            return replace(self, resume=replace(self.resume, last_id=id))
        prefix = self.text_before if speaker == self.resume.last_speaker else ""
        config = replace(self, resume=replace(self.resume, last_id=id, last_speaker=speaker))
        return config.apply_command(prefix + text, offset, self.get_channel(speaker))

    def apply_command(self, text_before: str, offset: int, channel: int = 0) -> "StreamConfig":
        """Returns the config that resumes at `offset`, with `text_before` preceding the cursor."""
        config = replace(self, text_before=text_before[-MAX_TEXT_BEFORE_CHARACTERS:])
        return config.advance_offset(offset, channel)

    def advance_offset(self, offset: int, channel: int = 0) -> "StreamConfig":
        """Returns a copy in which `channel` is finalized up to at least the sample `offset`."""
        offsets = dict(self.resume.finalized_offsets)
        offsets[channel] = max(offsets.get(channel, 0), offset)
        return replace(self, resume=replace(self.resume, finalized_offsets=offsets))

    def get_channel(self, speaker: int) -> int:
        return speaker - 1 if self.channel_roles else 0
