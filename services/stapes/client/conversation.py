"""A live conversation. After a disconnect, it resumes from the last acknowledged byte."""

import uuid
from collections.abc import Iterable
from contextlib import suppress

from stapes.client.interactions import InteractionClient
from stapes.client.journal import Journal, JournalItem
from stapes.client.live_stream import LiveStream
from stapes.errors import NotFoundError, UnavailableError
from stapes.v1.conversation_pb2 import ConverseRequest, ConverseResponse, Resume, Start
from stapes.v1.conversation_pb2_grpc import ConversationServiceStub

RETRY_TIMEOUT_SECONDS = 1800  # about the journal's capacity; a consultation cannot be repeated


class Conversation(LiveStream[ConverseRequest, ConverseResponse]):
    def __init__(
        self,
        stub: ConversationServiceStub,
        interactions: InteractionClient,
        address: str,
        first_message: Start | Resume,
        chunks: Iterable[bytes] | None = None,
    ) -> None:
        self._start, self._resume = Start(), Resume()
        if isinstance(first_message, Start):
            self._start.CopyFrom(first_message)
            self._start.idempotency_key = first_message.idempotency_key or str(uuid.uuid4())
        else:
            self._resume.CopyFrom(first_message)
        self._interactions = interactions
        self._keep_nothing = False
        self._relabeled = ConverseResponse()
        self._notes: list[ConverseResponse] = []
        self._acknowledged_bytes = 0
        journal = Journal(self._resume.audio_offset)
        super().__init__(stub.Converse, address, journal, RETRY_TIMEOUT_SECONDS, chunks)

    @property
    def interaction_id(self) -> str:
        """The id of the interaction, or "" until the server has responded."""
        return self._resume.interaction_id

    def unacknowledged(self) -> tuple[int, bytes]:
        """Returns the byte offset and bytes of the audio not acknowledged by the server."""
        return self._journal.get_unreleased_audio()

    def _build_first_request(self, offset: int) -> ConverseRequest:
        if self._start.idempotency_key and not self.interaction_id:
            return ConverseRequest(start=self._start)
        self._resume.audio_offset = offset
        if (keyterms := self._journal.get_initial_keyterms()) is not None:
            self._resume.keyterms.CopyFrom(keyterms)
        return ConverseRequest(resume=self._resume)

    def _build_request(self, first_request: ConverseRequest, item: JournalItem) -> ConverseRequest:
        request = super()._build_request(first_request, item)
        request.caller_deletes = request.HasField("end")
        return request

    def _should_reconnect_after_idle(self) -> bool:
        """Returns whether the server has ever responded. Blocks until the journal has input."""
        self._journal.wait_for_input()
        return self._has_response

    def _process_response(self, response: ConverseResponse) -> list[ConverseResponse]:
        match response.WhichOneof("response"):
            case "started":
                self._resume.interaction_id = response.started.id
                self._keep_nothing = response.started.keep_nothing
                return [] if self._has_response else [response]
            case "acknowledged":
                if response.acknowledged <= self._acknowledged_bytes:
                    return []
                self._acknowledged_bytes = response.acknowledged
                self._journal.release_audio(response.acknowledged)
            case "event":
                self._resume.event_count += 1
            case "segment" if response.segment.is_final:
                self._resume.last_segment_id = response.segment.id
            case "relabeled":  # deferred until `ended`, since a resume repeats it
                self._relabeled = response
                return []
            case "notes":  # also deferred
                self._notes = [response]
                return []
            case "ended":
                return self._finish_conversation(response)
        return [response]

    def _finish_conversation(self, ended_response: ConverseResponse) -> list[ConverseResponse]:
        """Returns deferred responses and `ended_response`. Deletes a `keep_nothing` interaction."""
        flush_responses = []
        while self._journal.acknowledge_flush():
            flush_responses.append(ConverseResponse(flushed=ended_response.ended))
        if self._keep_nothing:
            self._delete_interaction()
        return [*flush_responses, *self._notes, self._relabeled, ended_response]

    def _delete_interaction(self) -> None:
        while not self._closed.is_set():
            try:
                with suppress(NotFoundError):  # an earlier attempt succeeded
                    self._interactions.delete(self.interaction_id)
                return
            except UnavailableError as error:
                if not self._wait_for_retry(error):
                    raise
