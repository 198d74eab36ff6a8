"""InteractionService: uploads, batch jobs and stored interactions."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from stapes.core.async_streams import Stream
from stapes.errors import ConflictError, InvalidInputError, NotFoundError, StateError, StorageError
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.gateway.handlers.upload import PART_BYTES, UploadReceiver
from stapes.gateway.profiles.access import add_profile_contents, resolve_stored_config
from stapes.gateway.request_stream import ConcurrencyLimiter, read_message
from stapes.gateway.requests import resolve_conversation
from stapes.protocol.messages import join_segments
from stapes.runtime.executors import AsyncExecutor, iterate_in_thread
from stapes.store.store import Store
from stapes.v1 import interaction_pb2 as pb
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.transcript_pb2 import Event, Segment, Transcript

MAX_MESSAGE_BYTES = 1 << 19  # well under the 4 MB default limit of gRPC clients
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.02, 0.25  # the interval starts low, for short jobs
MAX_CONCURRENT_UPLOADS = 32
THREAD_COUNT = 8


class InteractionHandler:
    def __init__(self, backend: Backend) -> None:
        self._correctors = backend.available_correctors
        self._timeout_seconds = backend.idle_timeout_seconds
        # Dedicated threads, so that uploads never delay a live stream.
        self._run = AsyncExecutor(THREAD_COUNT, "interactions").run
        self.upload_limiter = ConcurrencyLimiter(MAX_CONCURRENT_UPLOADS, "uploads")

    async def upload_audio(
        self, context: RequestContext, messages: AsyncIterator[pb.UploadAudioRequest]
    ) -> pb.UploadAudioResponse:
        read_next = partial(read_message, messages, self._timeout_seconds)
        with self.upload_limiter.acquire_slot():
            if not (message := await read_next()).HasField("header"):
                raise InvalidInputError("the first message must be header")
            header, owner = message.header, context.principal.subject
            raw_audio = header.raw_audio if header.HasField("raw_audio") else None
            config = ConversationConfig(raw_audio=raw_audio)
            await self._run(resolve_conversation, config, self._correctors)
            writer = await self._run(context.store.begin_upload, context.tenant, config, owner)
            try:
                receiver, part = UploadReceiver(writer), bytearray()
                receiver.check_size(header.size_bytes)
                while (message := await read_next()).HasField("audio"):
                    part += message.audio
                    if len(part) >= PART_BYTES:
                        await self._run(receiver.add_part, bytes(part))
                        part.clear()
                if not message.HasField("end"):
                    raise InvalidInputError("after the header, a message must be audio or end")
                await self._run(receiver.add_part, bytes(part))
                upload = await self._run(receiver.finish_upload, message.end.sha256)
            except BaseException:
                await asyncio.shield(self._run(writer.discard_upload))
                raise
        return pb.UploadAudioResponse(upload=upload)

    async def create_interaction(
        self, context: RequestContext, request: pb.CreateInteractionRequest
    ) -> pb.CreateInteractionResponse:
        config, key, owner = request.config, request.idempotency_key, context.principal.subject
        if config.profile:
            await asyncio.to_thread(resolve_stored_config, context, config, self._correctors, key)
        if not request.upload.id:
            raise InvalidInputError("upload.id is empty")
        await self._run(resolve_conversation, config, self._correctors)
        interaction = await self._run(context.store.create_job, context.tenant, request, owner)
        await add_profile_contents(context, interaction.config)
        return pb.CreateInteractionResponse(interaction=interaction)

    async def get_interaction(
        self, context: RequestContext, request: pb.GetInteractionRequest
    ) -> pb.GetInteractionResponse:
        interaction = await self._run(context.store.get_interaction, context.tenant, request.id)
        return pb.GetInteractionResponse(interaction=interaction)

    async def watch_interaction(
        self, context: RequestContext, request: pb.WatchInteractionRequest
    ) -> Stream[pb.WatchInteractionResponse]:
        poll = partial(context.store.get_interaction, context.tenant, request.id, with_config=False)
        previous, interval = await self._run(poll), MIN_POLL_SECONDS
        yield pb.WatchInteractionResponse(interaction=previous)
        while not previous.HasField("end_time"):
            await asyncio.sleep(interval := min(interval * 1.05, MAX_POLL_SECONDS))
            with suppress(StorageError):  # the job survives a storage outage, so keep polling
                current = await self._run(poll)
                previous.update_time.CopyFrom(current.update_time)  # ignore heartbeats
                if current != previous:
                    yield pb.WatchInteractionResponse(interaction=current)
                previous = current

    async def list_interactions(
        self, context: RequestContext, request: pb.ListInteractionsRequest
    ) -> pb.ListInteractionsResponse:
        return await self._run(context.store.list_interactions, context.tenant, request)

    def read_transcript(
        self, context: RequestContext, request: pb.ReadTranscriptRequest
    ) -> Stream[pb.ReadTranscriptResponse]:
        parts = _read_transcript_parts(context.store, context.tenant, request.id)
        return iterate_in_thread(pb.ReadTranscriptResponse(transcript=part) for part in parts)

    def read_audio(
        self, context: RequestContext, request: pb.ReadAudioRequest
    ) -> Stream[pb.ReadAudioResponse]:
        def read_chunks() -> Generator[pb.ReadAudioResponse, None, None]:
            for part in context.store.read_audio(context.tenant, request.id, request.offset):
                for start in range(0, len(part), MAX_MESSAGE_BYTES):
                    yield pb.ReadAudioResponse(audio=part[start : start + MAX_MESSAGE_BYTES])

        return iterate_in_thread(read_chunks())

    async def enqueue_job(
        self, context: RequestContext, request: pb.TranscribeInteractionRequest
    ) -> pb.TranscribeInteractionResponse:
        interaction = await self._run(context.store.enqueue_job, context.tenant, request.id)
        return pb.TranscribeInteractionResponse(interaction=interaction)

    async def cancel_interaction(
        self, context: RequestContext, request: pb.CancelInteractionRequest
    ) -> pb.CancelInteractionResponse:
        interaction = await self._run(context.store.cancel_interaction, context.tenant, request.id)
        return pb.CancelInteractionResponse(interaction=interaction)

    async def delete_interaction(
        self, context: RequestContext, request: pb.DeleteInteractionRequest
    ) -> pb.DeleteInteractionResponse:
        await self._run(context.store.delete_interaction, context.tenant, request.id)
        return pb.DeleteInteractionResponse()


def _read_transcript_parts(store: Store, tenant: str, interaction_id: str) -> Iterator[Transcript]:
    interaction = store.get_interaction(tenant, interaction_id, with_config=False)
    is_completed = interaction.state == pb.Interaction.STATE_COMPLETED
    if not is_completed and interaction.kind != pb.Interaction.KIND_LIVE:
        state = pb.Interaction.State.Name(interaction.state).removeprefix("STATE_").lower()
        raise StateError(f"the interaction has no transcript: its state is {state}")
    yield from _batch_results(
        store.read_segments(tenant, interaction_id), store.read_events(tenant, interaction_id)
    )
    state_after_read = store.get_interaction(tenant, interaction_id, with_config=False).state
    if is_completed != (state_after_read == pb.Interaction.STATE_COMPLETED):
        raise ConflictError("the transcript was completed during the read: retry the request")
    notes = store.read_notes(tenant, interaction_id)
    yield Transcript(duration=interaction.duration if is_completed else None, notes=notes)
    if is_completed and interaction.keep_nothing:
        with suppress(NotFoundError, StorageError):  # on failure, the expiry sweep deletes it
            store.delete_interaction(tenant, interaction_id)


def _batch_results(segments: Iterator[Segment], events: Iterator[Event]) -> Iterator[Transcript]:
    batch, byte_count = Transcript(), 0
    for result, text in chain(join_segments(segments), ((event, "") for event in events)):
        if isinstance(result, Segment):
            batch.segments.append(result)
            batch.text += text
        elif isinstance(result, Event):
            batch.events.append(result)
        if (byte_count := byte_count + result.ByteSize()) >= MAX_MESSAGE_BYTES:
            yield batch
            batch, byte_count = Transcript(), 0
    if byte_count:
        yield batch
