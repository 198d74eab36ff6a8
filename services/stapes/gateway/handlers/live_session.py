"""One call of a live conversation. Recording continues if transcription fails."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace

from stapes.core import stream_items as items
from stapes.core.async_streams import Stream, merge_streams
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import Drained, Flush, PipelineInput, PipelineOutput
from stapes.core.transcript import SAMPLE_RATE, Event, EventType, Segment
from stapes.errors import InvalidInputError, StateError, TooLongError
from stapes.gateway import responses
from stapes.gateway.backend import Backend
from stapes.gateway.handlers.notes import generate_notes
from stapes.gateway.handlers.recorder import AudioRecorder
from stapes.gateway.profiles import resolution
from stapes.gateway.request_stream import read_live_requests
from stapes.gateway.requests import convert_duration_to_samples, parse_events
from stapes.protocol.event_deduplication import get_latest_events, is_duplicate_event
from stapes.protocol.loaded_profile import ProfileLoader, raise_profile_not_found
from stapes.protocol.raw_audio import get_byte_rate
from stapes.runtime.executors import AsyncExecutor
from stapes.runtime.grpc_status import get_safe_error_message
from stapes.store.writers import LiveWriter
from stapes.v1 import conversation_pb2 as pb
from stapes.v1.clinical_pb2 import Notes
from stapes.v1.transcript_pb2 import Segment as SegmentMessage


class LiveSession:
    def __init__(
        self,
        backend: Backend,
        writer: LiveWriter,
        executor: AsyncExecutor,
        resume: pb.Resume,
        load_profile: ProfileLoader = raise_profile_not_found,
    ) -> None:
        """Restores the resume state from `writer`, blocking until the stored results are read."""
        self._backend = backend
        self._writer = writer
        self._executor = executor
        self._acks: asyncio.Queue[int] = asyncio.Queue()
        self._recorder = AudioRecorder(writer, executor, resume.audio_offset, self._acks.put_nowait)
        self._input_queue: asyncio.Queue[PipelineInput | None] = asyncio.Queue(1)
        self._input_ended = False
        self._pending_flush_count = 0
        self._caller_deletes = False
        self._spans: dict[int, tuple[int, int]] = {}  # of the finals that have words, by id
        self._unattributed_ids: set[int] = set()  # finals emitted while the diarizer was down
        self._pending_embeddings = b""  # not stored yet
        self._final_speakers: dict[int, str] = {}  # by segment id
        self._earlier_events = list(writer.read_events())
        if resume.HasField("keyterms"):
            writer.config.ClearField("keyterms")
            writer.config.keyterms.extend(resume.keyterms.keyterms)
        self._resolved = resolution.resolve_conversation_config(
            writer.config, backend.available_correctors, load_profile, is_resumed=True
        )
        self._config = self._restore_resume_state(self._resolved.config)

    async def run(self, messages: AsyncIterator[pb.ConverseRequest]) -> Stream[pb.ConverseResponse]:
        async def track_caller_deletes() -> Stream[pb.ConverseRequest]:
            async for message in messages:
                self._caller_deletes = message.caller_deletes
                yield message

        async def stream_acks() -> Stream[pb.ConverseResponse]:
            while True:
                yield pb.ConverseResponse(acknowledged=await self._acks.get())

        merged = resolution.merge_profile_into_updates(track_caller_deletes(), self._resolved)
        requests = read_live_requests(merged, self._backend.idle_timeout_seconds)
        recorder = self._recorder
        tasks = recorder.record_requests(requests), recorder.run_flush_loop(), self._feed_inputs()
        output = merge_streams(self._stream_responses(), stream_acks(), *tasks)
        try:
            async with aclosing(output):
                async for response in output:
                    yield response
        finally:
            await recorder.close()

    def _restore_resume_state(self, config: StreamConfig) -> StreamConfig:
        for final in self._writer.read_segments():
            speaker = responses.parse_speaker_label(final.speaker) if final.words else None
            offset = convert_duration_to_samples(final.settled)
            config = config.apply_final(final.id, final.text, offset, speaker)
            self._record_final_span(final)
        resume = replace(
            config.resume,
            # Raw audio is seekable to any second. A container must be decoded from its header.
            audio_start=config.replay_start_seconds * SAMPLE_RATE if config.pcm else 0,
            speaker_embeddings=list(self._writer.read_checkpoints()),
            events=parse_events(get_latest_events(self._earlier_events)),
        )
        return replace(config, resume=resume)

    async def _feed_inputs(self) -> None:
        # Runs in a separate task, so that a failed storage read does not finalize a partial word.
        start_seconds = self._config.resume.audio_start // SAMPLE_RATE
        byte_offset = start_seconds * get_byte_rate(self._writer.config.raw_audio)
        async with aclosing(self._recorder.replay_requests(byte_offset)) as requests:
            async for request in requests:
                await self._input_queue.put(request)
        await self._input_queue.put(None)

    async def _read_inputs(self) -> Stream[PipelineInput]:
        while not self._input_ended and (request := await self._input_queue.get()) is not None:
            self._pending_flush_count += isinstance(request, Flush)
            yield request
        self._input_ended = True

    async def _stream_responses(self) -> Stream[pb.ConverseResponse]:
        async with aclosing(self._run_pipeline()) as results:
            async for result in results:
                for response in await self._handle_result(result):
                    yield response

    async def _run_pipeline(self) -> Stream[PipelineOutput]:
        for warning in self._resolved.warnings:
            yield warning
        try:
            results = self._backend.pipeline(self._config, self._read_inputs())
            async with aclosing(results):
                async for result in results:
                    yield result
            return
        except Exception as error:
            # Audio that is invalid from the start is rejected while the caller can still fix it.
            is_unusable = isinstance(error, InvalidInputError) and not self._spans
            if is_unusable or isinstance(error, TooLongError):
                raise
            reason = get_safe_error_message(error)
        async with aclosing(self._run_recording_fallback(reason)) as results:
            async for result in results:
                yield result

    async def _run_recording_fallback(self, reason: str) -> Stream[PipelineOutput]:
        offset = max((end for _, end in self._spans.values()), default=0)
        message = f"transcription has stopped, and the audio is still stored: {reason}"
        yield Event(EventType.TRANSCRIPTION_STOPPED, offset, offset, message)
        for _ in range(self._pending_flush_count):
            yield Drained(offset)
        async for request in self._read_inputs():
            if isinstance(request, Flush):
                yield Drained(offset)
        if not self._writer.audio_bytes:
            raise InvalidInputError("the audio is empty")
        await self._executor.run(self._writer.enqueue_job)
        raise StateError(f"the audio is queued as a batch job, as transcription failed: {reason}")

    async def _handle_result(self, result: PipelineOutput) -> list[pb.ConverseResponse]:
        """Returns the responses for `result`, after storing any part that must be persisted."""
        append_results = self._writer.append_results
        match result:
            case Segment():
                segment = responses.build_segment_message(result, self._config.channel_roles)
                if result.final:
                    await self._recorder.flush()
                    embeddings, self._pending_embeddings = self._pending_embeddings, b""
                    await self._executor.run(append_results, [segment], [], embeddings)
                    self._record_final_span(segment)
                return [pb.ConverseResponse(segment=segment)]
            case Event():
                event = responses.build_event_message(result)
                if not is_duplicate_event(event, self._earlier_events):
                    await self._executor.run(append_results, [], [event], b"")
                    return [pb.ConverseResponse(event=event)]
            case items.DiarizerCheckpoint():
                if self._pending_embeddings:  # of words that the formatter has not emitted yet
                    await self._executor.run(append_results, [], [], self._pending_embeddings)
                self._pending_embeddings = result.speaker_embeddings
            case items.FinalDiarization():
                self._final_speakers = await self._executor.run(self._get_final_speakers, result)
            case Drained(ended=False):
                self._pending_flush_count -= 1
                return [pb.ConverseResponse(flushed=responses.build_drained_message(result))]
            case Drained():
                notes, speakers = await self._generate_notes(), self._final_speakers
                ended = responses.build_drained_message(result)
                arguments = speakers, ended.offset, self._caller_deletes, notes
                await self._executor.run(self._writer.complete_interaction, *arguments)
                relabeled = pb.ConverseResponse(relabeled=pb.Relabeled(speakers=speakers))
                note_responses = [] if notes is None else [pb.ConverseResponse(notes=notes)]
                return [*note_responses, relabeled, pb.ConverseResponse(ended=ended)]
        return []

    def _get_final_speakers(self, diarization: items.FinalDiarization) -> dict[int, str]:
        return {
            id: responses.format_speaker_label(diarization.get_speaker(*span))
            for id, span in self._spans.items()
            if id not in self._unattributed_ids
        }

    def _record_final_span(self, final: SegmentMessage) -> None:
        if final.words:
            start, end = map(convert_duration_to_samples, (final.start, final.end))
            self._spans[final.id] = start, end
            if not final.speaker:
                self._unattributed_ids.add(final.id)

    async def _generate_notes(self) -> Notes | None:
        """Returns the notes for the stored finals, or None if the config requests no notes."""
        config = self._writer.config
        if not config.HasField("notes"):
            return None
        segments = await self._executor.run(lambda: list(self._writer.read_segments()))
        for segment in segments:
            segment.speaker = self._final_speakers.get(segment.id, segment.speaker)
        return await generate_notes(self._backend.notes, config.notes, config.language, segments)
