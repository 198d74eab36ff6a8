"""Validates requests and converts them to pipeline types. `resolve_*` fills defaults in place."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration

from stapes.core import formatting_options as options
from stapes.core import stream_config
from stapes.core.audio_format import Encoding, PcmFormat, validate_duration
from stapes.core.keyterms import MAX_KEYTERMS, Keyterm
from stapes.core.stream_config import CorrectionExample, Correctors, ResumeState, StreamConfig
from stapes.core.transcript import MAX_SPEAKERS, SAMPLE_RATE, Cause, Event, EventType, to_samples
from stapes.errors import InvalidInputError
from stapes.language import tags
from stapes.models.acoustic.adaptation_file import decode_adaptation
from stapes.protocol.notes_validation import validate_entity_config, validate_note_config
from stapes.protocol.profile_merging import CORRECTOR_FIELDS, RequestConfig
from stapes.protocol.validation import validate_length
from stapes.v1 import config_pb2 as pb
from stapes.v1.transcript_pb2 import Event as EventMessage

E = TypeVar("E", bound=Enum)

MAX_PROMPT_CHARACTERS = 2000
MAX_SEGMENT_ID = 2**31


def resolve_dictation(message: pb.DictationConfig, correctors: Correctors) -> StreamConfig:
    config, replay = _resolve_common_fields(message, correctors), message.replay
    audio_start, offset = map(convert_duration_to_samples, (replay.audio_start, replay.settled))
    if not 0 <= audio_start <= offset or (audio_start and not config.pcm):
        raise InvalidInputError("replay.audio_start must be 0, or at most `settled` for raw audio")
    validate_duration(offset / SAMPLE_RATE)
    if replay.last_segment_id > MAX_SEGMENT_ID:
        raise InvalidInputError(f"replay.last_segment_id exceeds {MAX_SEGMENT_ID:,}")
    with prefix_errors("replay"):
        events = parse_events(validate_length("events", replay.events, 100))
    resume = ResumeState(audio_start, {0: offset}, replay.last_segment_id, events=events)
    if message.adaptation:
        config = replace(config, adaptation=decode_adaptation(message.adaptation))
        message.ClearField("adaptation")
    return replace(config, recorded=message.recorded, resume=resume)


def resolve_conversation(message: pb.ConversationConfig, correctors: Correctors) -> StreamConfig:
    if not message.formatting.punctuation:
        message.formatting.punctuation = pb.Formatting.PUNCTUATION_AUTOMATIC
    config = _resolve_common_fields(message, correctors)
    validate_length("channel_roles", message.channel_roles, MAX_SPEAKERS)
    roles = tuple(role.strip() for role in message.channel_roles)
    for index, role in enumerate(roles):
        validate_length(f"channel_roles[{index}]", role, 50, required=True)
    if roles and config.pcm and config.pcm.channels != len(roles):
        raise InvalidInputError("channel_roles must have one role for each of raw_audio.channels")
    if (speaker_count := message.speaker_count or None) and speaker_count > MAX_SPEAKERS:
        raise InvalidInputError(f"speaker_count exceeds the limit of {MAX_SPEAKERS}")
    validate_entity_config(message.notes.entities)
    validate_note_config(message.notes.note, correctors.llm)
    return replace(config, conversation=True, speaker_count=speaker_count, channel_roles=roles)


def parse_events(messages: Iterable[EventMessage]) -> tuple[Event, ...]:
    events = []
    for message in messages:
        event_type = parse_enum(message, "type", EventType)
        start, end = map(convert_duration_to_samples, (message.start, message.end))
        cause = parse_enum(message, "cause", Cause) if message.cause else None
        events.append(Event(event_type, start, end, "", cause=cause, channel=message.channel))
    return tuple(events)


def convert_duration_to_samples(duration: Duration) -> int:
    return duration.ToNanoseconds() * SAMPLE_RATE // 10**9


def _resolve_common_fields(message: RequestConfig, correctors: Correctors) -> StreamConfig:
    message.language = resolve_language(message.language)
    prompt = message.formatting.restyle_prompt
    if prompt and not correctors.llm:
        raise InvalidInputError("formatting.restyle_prompt: the server has no LLM")
    return StreamConfig(
        language=message.language,
        pcm=_resolve_pcm_format(message.raw_audio) if message.HasField("raw_audio") else None,
        interims=message.interim_results,
        formatting=resolve_formatting(message.formatting),
        text_before=message.formatting.text_before[-stream_config.MAX_TEXT_BEFORE_CHARACTERS :],
        restyle_prompt=validate_length("formatting.restyle_prompt", prompt, MAX_PROMPT_CHARACTERS),
        keyterms=resolve_keyterms(message.keyterms),
        correctors=_resolve_correctors(message.correction, correctors),
        long_silence_samples=_resolve_long_silence_samples(message),
    )


def _resolve_long_silence_samples(message: RequestConfig) -> int:
    if not message.HasField("long_silence"):
        message.long_silence.seconds = StreamConfig().long_silence_samples // SAMPLE_RATE
    sample_count = convert_duration_to_samples(message.long_silence)
    if not to_samples(2) <= sample_count <= to_samples(3600):
        raise InvalidInputError("long_silence must be from 2 s to 1 hour")
    return sample_count


def resolve_language(language_tag: str) -> str:
    with prefix_errors("language"):
        return tags.resolve_language(language_tag)


def resolve_formatting(message: pb.Formatting) -> options.FormattingOptions:
    with prefix_errors("formatting"):
        validate_length("replacements", message.replacements, options.MAX_REPLACEMENTS)
        replacements = [
            options.Replacement(
                validate_length(f"replacements[{i}].find", item.find.strip(), 200, required=True),
                validate_length(f"replacements[{i}].replace", item.replace, 2000),
            )
            for i, item in enumerate(message.replacements)
        ]
        return options.FormattingOptions(
            punctuation=parse_enum(message, "punctuation", options.Punctuation),
            dates=parse_enum(message, "dates", options.Dates),
            times=parse_enum(message, "times", options.Times),
            numbers=parse_enum(message, "numbers", options.Numerals),
            ordinals=parse_enum(message, "ordinals", options.Numerals),
            ranges=parse_enum(message, "ranges", options.Ranges),
            measurements=parse_enum(message, "measurements", options.Measurements),
            disfluencies=parse_enum(message, "disfluencies", options.Disfluencies),
            replacements=tuple(replacements),
        )


def resolve_keyterms(messages: Sequence[pb.Keyterm]) -> tuple[Keyterm, ...]:
    keyterms = []
    for index, term in enumerate(validate_length("keyterms", messages, MAX_KEYTERMS)):
        if not term.HasField("boost"):
            term.boost = 1
        with prefix_errors(f"keyterms[{index}]"):
            keyterms.append(Keyterm(term.text.strip(), tuple(term.spoken_forms), term.boost))
    return tuple(keyterms)


def _resolve_pcm_format(message: pb.RawAudio) -> PcmFormat:
    message.channels = message.channels or 1
    with prefix_errors("raw_audio"):
        encoding = parse_enum(message, "encoding", Encoding)
        return PcmFormat(encoding, message.sample_rate, message.channels)


def _resolve_correctors(message: pb.CorrectionConfig, availability: Correctors) -> Correctors:
    with prefix_errors("correction"):
        for name in CORRECTOR_FIELDS:
            if not message.HasField(name):
                setattr(message, name, getattr(availability, name))
            elif getattr(message, name) and not getattr(availability, name):
                raise InvalidInputError(f"{name} is not configured on this server")
        examples = tuple(
            CorrectionExample(
                validate_length(f"examples[{i}].heard", item.heard.strip(), 500, required=True),
                validate_length(f"examples[{i}].spoken", item.spoken.strip(), 500, required=True),
            )
            for i, item in enumerate(validate_length("examples", message.examples, 100))
        )
        specialty = validate_length("specialty", message.specialty, 100)
        prompt = validate_length("prompt", message.prompt, MAX_PROMPT_CHARACTERS)
    flags = message.vocabulary, message.second_opinion, message.llm
    return Correctors(*flags, specialty, prompt, examples)


def parse_enum(message: Any, field: str, enum_type: type[E]) -> E:
    """Returns `field` of `message` as `enum_type`. An unspecified value (0) is set to 1."""
    setattr(message, field, getattr(message, field) or 1)
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    if (value := values.get(getattr(message, field))) is None:
        raise InvalidInputError(f"{field} has the unknown enum value {getattr(message, field)}")
    return enum_type[value.name.partition("_")[2]]


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{prefix}: {error}") from None
