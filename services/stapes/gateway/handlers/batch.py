"""Transcribes a recorded conversation, for a batch worker or the command line."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace

from stapes.core.stream_items import Drained, RecognitionProgress
from stapes.core.transcript import SAMPLE_RATE, Event, Segment
from stapes.gateway.backend import Backend
from stapes.gateway.profiles.resolution import resolve_conversation_config
from stapes.gateway.request_stream import split_audio
from stapes.gateway.responses import build_duration, build_event_message, build_segment_message
from stapes.protocol.loaded_profile import ProfileLoader, raise_profile_not_found
from stapes.protocol.messages import join_segments
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.transcript_pb2 import Transcript


async def transcribe_recording(
    backend: Backend,
    message: ConversationConfig,
    audio: AsyncIterator[bytes],
    report_progress: Callable[[float], None],
    load_profile: ProfileLoader = raise_profile_not_found,
    is_stored: bool = True,
) -> Transcript:
    """Transcribes `audio`. A missing profile emits a warning if `is_stored`, or else raises."""
    resolved = await asyncio.to_thread(
        resolve_conversation_config, message, backend.available_correctors, load_profile, is_stored
    )
    config = replace(resolved.config, recorded=True, interims=False)
    transcript, segments = Transcript(events=map(build_event_message, resolved.warnings)), []
    chunks = (chunk async for data in audio for chunk in split_audio(data))
    async with aclosing(backend.pipeline(config, chunks)) as results:
        async for result in results:
            match result:
                case Segment():
                    segments.append(build_segment_message(result, config.channel_roles))
                case Event():
                    transcript.events.append(build_event_message(result))
                case RecognitionProgress():
                    report_progress(result.offset / SAMPLE_RATE)
                case Drained():
                    transcript.duration.CopyFrom(build_duration(result.offset))
    # Segments are ordered within a channel, but not across channels.
    segments.sort(key=lambda segment: segment.start.ToNanoseconds())
    for segment_id, segment in enumerate(segments, 1):
        segment.id = segment_id
    transcript.segments.extend(segments)
    transcript.text = "".join(text for _, text in join_segments(segments))
    if message.HasField("notes"):
        from stapes.gateway.handlers.notes import generate_notes  # slow: imports SQLAlchemy

        notes = await generate_notes(backend.notes, message.notes, message.language, segments)
        transcript.notes.CopyFrom(notes)
    return transcript
