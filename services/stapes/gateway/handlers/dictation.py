"""DictationService. The command line calls `run_dictation` in process, without a store."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING

from stapes.core.async_streams import Stream
from stapes.core.stream_items import Drained
from stapes.core.transcript import Event, Segment
from stapes.gateway import request_stream
from stapes.gateway.backend import Backend
from stapes.gateway.profiles.resolution import merge_profile_into_updates, resolve_dictation_config
from stapes.gateway.responses import (
    build_drained_message,
    build_event_message,
    build_segment_message,
)
from stapes.protocol.loaded_profile import ProfileLoader
from stapes.protocol.profile_merging import merge_formatting
from stapes.v1.dictation_pb2 import DictateRequest, DictateResponse, FormatRequest, FormatResponse

if TYPE_CHECKING:
    from stapes.gateway.auth.request_context import RequestContext


class DictationHandler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def dictate(
        self, context: "RequestContext", messages: AsyncIterator[DictateRequest]
    ) -> Stream[DictateResponse]:
        from stapes.gateway.profiles.access import can_read_profile  # slow: imports SQLAlchemy

        await context.consume_token()
        can_read = partial(can_read_profile, context)
        responses = run_dictation(self._backend, messages, context.load_profile, can_read)
        async with aclosing(responses):
            async for response in responses:
                yield response

    async def format_text(
        self, context: "RequestContext", request: FormatRequest
    ) -> FormatResponse:
        profiles, options = context.store.profiles, (request.language, request.formatting)
        if name := request.profile:
            profile = await asyncio.to_thread(profiles.get_profile, context.tenant, name)
            options = await asyncio.to_thread(merge_formatting, *options, profile)
        transcript = await asyncio.to_thread(self._backend.format_text, request.text, *options)
        return FormatResponse(transcript=transcript)


async def run_dictation(
    backend: Backend,
    messages: AsyncIterator[DictateRequest],
    load_profile: ProfileLoader,
    can_read_profile: Callable[[str], Awaitable[bool]] | None = None,
) -> Stream[DictateResponse]:
    with backend.stream_limiter.acquire_slot():
        timeout_seconds = backend.idle_timeout_seconds
        message = await request_stream.read_message(messages, timeout_seconds)
        if not message.HasField("config"):
            raise request_stream.build_first_message_error("config", message)
        resolved = await asyncio.to_thread(
            resolve_dictation_config, message.config, backend.available_correctors, load_profile
        )
        is_readable = can_read_profile and await can_read_profile(resolved.profile.name)
        yield DictateResponse(config=resolved.merged_message if is_readable else message.config)
        for warning in resolved.warnings:
            yield DictateResponse(event=build_event_message(warning))
        config, messages = resolved.config, merge_profile_into_updates(messages, resolved)
        requests = request_stream.read_live_requests(messages, timeout_seconds, config.language)
        async with aclosing(backend.pipeline(config, requests)) as results:
            async for result in results:
                match result:
                    case Segment():
                        yield DictateResponse(segment=build_segment_message(result))
                    case Event():
                        yield DictateResponse(event=build_event_message(result))
                    case Drained(ended=False):
                        yield DictateResponse(flushed=build_drained_message(result))
                    case Drained():
                        yield DictateResponse(ended=build_drained_message(result))
