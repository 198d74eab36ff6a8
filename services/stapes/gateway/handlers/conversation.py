"""ConversationService: a live stream that is stored incrementally and resumes on any replica."""

from collections.abc import AsyncIterator, Generator
from contextlib import aclosing
from itertools import islice

from stapes.core.async_streams import Stream
from stapes.errors import InvalidInputError, StateError
from stapes.gateway.auth import rules
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.gateway.handlers.live_session import LiveSession
from stapes.gateway.profiles.access import add_profile_contents, resolve_stored_config
from stapes.gateway.request_stream import build_first_message_error, read_message
from stapes.gateway.requests import resolve_keyterms
from stapes.runtime.executors import AsyncExecutor, iterate_in_thread, open_serial_executor
from stapes.store.store import Store
from stapes.store.writers import LiveWriter
from stapes.v1 import conversation_pb2 as pb
from stapes.v1.dictation_pb2 import Drained
from stapes.v1.interaction_pb2 import Interaction


class ConversationHandler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def converse(
        self, context: RequestContext, messages: AsyncIterator[pb.ConverseRequest]
    ) -> Stream[pb.ConverseResponse]:
        backend, store, tenant = self._backend, context.store, context.tenant
        with backend.stream_limiter.acquire_slot(), open_serial_executor() as executor:
            first_message = await read_message(messages, backend.idle_timeout_seconds)
            resume = await self._resolve_resume(context, first_message, executor)
            epoch = await executor.run(store.get_epoch, tenant, resume.interaction_id)
            interaction, writer = await executor.run(_attach_writer, store, tenant, resume, epoch)
            await add_profile_contents(context, interaction.config)
            yield pb.ConverseResponse(started=interaction)
            backlog = _read_missed_responses(store, tenant, resume, interaction)
            async with aclosing(iterate_in_thread(backlog)) as responses:
                async for response in responses:
                    yield response
            if writer:
                session = await executor.run(
                    LiveSession, backend, writer, executor, resume, context.load_profile
                )
                async with aclosing(session.run(messages)) as responses:
                    async for response in responses:
                        yield response

    async def _resolve_resume(
        self, context: RequestContext, message: pb.ConverseRequest, executor: AsyncExecutor
    ) -> pb.Resume:
        """Returns `message.resume`, or creates the interaction and returns a `Resume` for it."""
        if message.HasField("resume"):
            await context.authorize(rules.RESUME, message.resume.interaction_id)
            await executor.run(resolve_keyterms, message.resume.keyterms.keyterms)
            return message.resume
        if not message.HasField("start"):
            raise build_first_message_error("start or resume", message)
        start, grant = message.start, context.principal.grant
        key = "" if grant else start.idempotency_key  # a token already fixes the interaction id
        correctors = self._backend.available_correctors
        await executor.run(resolve_stored_config, context, start.config, correctors, key)
        await context.consume_token()
        interaction = await executor.run(
            context.store.create_live_interaction,
            context.tenant,
            start.config,
            start.patient_id,
            start.encounter_id,
            start.keep_nothing,
            key,
            context.principal.subject,
            grant.interaction_id if grant else "",
        )
        if interaction.audio_bytes or interaction.state != Interaction.STATE_LIVE:
            await context.authorize(rules.RESUME, interaction.id)  # `key` matched an earlier call
        return pb.Resume(interaction_id=interaction.id)


def _attach_writer(
    store: Store, tenant: str, resume: pb.Resume, epoch: int
) -> tuple[Interaction, LiveWriter | None]:
    """Returns the interaction and its writer, which is None if the conversation is completed."""
    interaction = store.get_interaction(tenant, resume.interaction_id)
    size = interaction.audio_bytes
    if interaction.state == Interaction.STATE_LIVE and resume.audio_offset > size:
        raise InvalidInputError(f"resume.audio_offset would leave a gap: {size:,} bytes are stored")
    try:
        writer = store.attach_writer(tenant, interaction.id, epoch)
    except StateError:
        interaction = store.get_interaction(tenant, interaction.id)
        # If a worker completed it, its segments differ from those that the caller received.
        if interaction.state != Interaction.STATE_COMPLETED or interaction.attempts:
            raise
        return interaction, None
    interaction.audio_bytes = writer.audio_bytes
    return interaction, writer


def _read_missed_responses(
    store: Store, tenant: str, resume: pb.Resume, interaction: Interaction
) -> Generator[pb.ConverseResponse, None, None]:
    yield pb.ConverseResponse(acknowledged=interaction.audio_bytes)
    for segment in store.read_segments(tenant, interaction.id, resume.last_segment_id):
        yield pb.ConverseResponse(segment=segment)
    for event in islice(store.read_events(tenant, interaction.id), resume.event_count, None):
        yield pb.ConverseResponse(event=event)
    if interaction.state == Interaction.STATE_COMPLETED:
        segments = store.read_segments(tenant, interaction.id)
        speakers = {segment.id: segment.speaker for segment in segments if segment.speaker}
        if (notes := store.read_notes(tenant, interaction.id)) is not None:
            yield pb.ConverseResponse(notes=notes)
        yield pb.ConverseResponse(relabeled=pb.Relabeled(speakers=speakers))
        yield pb.ConverseResponse(ended=Drained(offset=interaction.duration))
