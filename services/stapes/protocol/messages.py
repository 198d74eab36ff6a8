"""Builds a stream's requests and collects its responses, for the clients and the CLI."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from stapes.core.audio_format import validate_size
from stapes.errors import InvalidInputError, UnavailableError
from stapes.v1.config_pb2 import DictationConfig
from stapes.v1.conversation_pb2 import ConverseResponse
from stapes.v1.dictation_pb2 import DictateRequest, DictateResponse, End
from stapes.v1.transcript_pb2 import Segment, Transcript

AudioInput = bytes | str | os.PathLike[str]  # a file's contents, or its path

DEFAULT_ADDRESS = "127.0.0.1:50051"
CHUNK_BYTES = 1 << 16


def build_recorded_config(config: DictationConfig | None) -> DictationConfig:
    merged = DictationConfig(recorded=True)
    merged.MergeFrom(config or DictationConfig())
    return merged


def build_dictate_requests(
    config: DictationConfig, chunks: Iterable[bytes]
) -> Iterator[DictateRequest]:
    yield DictateRequest(config=config)
    yield from (DictateRequest(audio=chunk) for chunk in chunks)
    yield DictateRequest(end=End())


def read_chunks(audio: AudioInput) -> Iterator[bytes]:
    if isinstance(audio, bytes):
        validate_size(len(audio))
        yield audio
        return
    try:
        with Path(audio).open("rb", buffering=0) as file:
            validate_size(os.fstat(file.fileno()).st_size)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise InvalidInputError(f"cannot read the file: {error.strerror}") from None


def transcript_of(responses: Iterable[DictateResponse] | Iterable[ConverseResponse]) -> Transcript:
    """Returns the transcript of `responses`. Raises `UnavailableError` if `ended` is missing."""
    transcript = Transcript()
    for response in responses:
        if response.segment.is_final:
            transcript.segments.append(response.segment)
        elif response.HasField("event"):
            transcript.events.append(response.event)
        elif response.HasField("ended"):
            transcript.duration.CopyFrom(response.ended.offset)
        elif isinstance(response, ConverseResponse) and response.HasField("relabeled"):
            for segment in transcript.segments:
                segment.speaker = response.relabeled.speakers.get(segment.id, segment.speaker)
    if not transcript.HasField("duration"):
        raise UnavailableError("the stream stopped before the end of the audio")
    transcript.text = "".join(text for _, text in join_segments(transcript.segments))
    return transcript


def join_segments(segments: Iterable[Segment]) -> Iterator[tuple[Segment, str]]:
    """Yields each segment with the text that it appends to `Transcript.text`."""
    speaker = None
    for segment in segments:
        text = segment.text
        if segment.speaker and text:  # relabelling may have changed the previous speaker
            separator = "" if speaker is None else " " if speaker == segment.speaker else "\n"
            text, speaker = separator + text.lstrip(" "), segment.speaker
        yield segment, text
