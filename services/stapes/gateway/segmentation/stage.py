"""The first pipeline stage: decodes audio into utterances and audio-health events."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from stapes.audio.resampler import Tracks
from stapes.audio.stream_decoder import DecodedItem, decode_stream
from stapes.core import stream_items
from stapes.core.acoustic import Samples
from stapes.core.async_streams import Stream
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import Drained, LongPause, PipelineInput, RecognizerInput, Utterance
from stapes.core.transcript import RESUME_CONTEXT_SAMPLES, SAMPLE_RATE
from stapes.errors import InvalidInputError, StapesError
from stapes.gateway.audio_health.monitor import AudioHealthMonitor
from stapes.gateway.audio_health.quality import HOP_SAMPLES
from stapes.gateway.segmentation.endpointer import Endpointer, select_endpointing
from stapes.models.vad.detector import FRAME_SAMPLES, VoiceActivityDetector

VAD_BATCHING_STREAM_COUNT = 48  # above this, VAD runs a few times a second instead of per chunk
MAX_INTERIMS_PER_SECOND = 250  # across all streams of the process
_segmenters: set["_SpeechSegmenter"] = set()


async def segment_speech(
    requests: Stream[PipelineInput], config: StreamConfig
) -> Stream[RecognizerInput]:
    _segmenters.add(segmenter := _SpeechSegmenter(config))
    try:
        items = decode_stream(requests, config.pcm, len(config.channel_roles))
        async with aclosing(items):
            async for item in items:
                previous_position = segmenter.position
                for output in segmenter.process_item(item):
                    yield output
                if segmenter.position > previous_position:
                    await asyncio.sleep(0)  # a fast upload must not starve the other streams
    except StapesError:
        # Transcribe the audio received so far before raising.
        for output in segmenter.flush():
            yield output
        for channel in segmenter.channels:
            yield LongPause(channel)
        raise
    finally:
        _segmenters.remove(segmenter)
    if not segmenter.position and not segmenter.pending_audio:
        raise InvalidInputError("the audio is empty")
    for output in segmenter.flush(is_ended=True):
        yield output
    yield Drained(segmenter.position, ended=True)


class _SpeechSegmenter:
    def __init__(self, config: StreamConfig) -> None:
        self._config = config
        self.channels = range(len(config.channel_roles) or 1)
        self.position = config.resume.audio_start  # end of the processed audio, in samples
        self.pending_audio: list[Tracks] = []  # follows `position`
        self._finalized = [config.resume.finalized_offsets.get(c, 0) for c in self.channels]
        starts = [max(self.position, end - RESUME_CONTEXT_SAMPLES) for end in self._finalized]
        # Align to frame boundaries, so that a resumed stream has the same VAD frames as before.
        starts = [start + -start % FRAME_SAMPLES for start in starts]
        self._monitor = AudioHealthMonitor(config, starts)
        self._endpointers = list(map(self._create_endpointer, self.channels, starts))

    def process_item(self, item: DecodedItem) -> Iterator[RecognizerInput]:
        if isinstance(item, stream_items.KeytermsUpdate | stream_items.CommandsUpdate):
            yield from self._process_pending_audio()
            yield item
        elif isinstance(item, stream_items.Flush):
            yield from self.flush()
            yield Drained(self.position)
        elif item.size:
            self.pending_audio.append(item)
            is_batching = len(_segmenters) > VAD_BATCHING_STREAM_COUNT
            if not is_batching or self._is_output_due(
                sum(audio.shape[1] for audio in self.pending_audio)
            ):
                yield from self._process_pending_audio(is_batching)
                min_interval = len(_segmenters) * SAMPLE_RATE // MAX_INTERIMS_PER_SECOND
                for channel, endpointer in enumerate(self._endpointers):
                    interim = endpointer.poll_interim(min_interval)
                    if interim and self._should_decode_interim(interim):
                        yield from self._emit_new_utterances([interim], channel)

    def flush(self, is_ended: bool = False) -> Iterator[RecognizerInput]:
        yield from self._process_pending_audio()
        yield from self._monitor.detect_events(self.position, is_flush=True, is_ended=is_ended)
        for channel, endpointer in enumerate(self._endpointers):
            offset, utterances = endpointer.received_samples, endpointer.finalize_utterances()
            self._endpointers[channel] = self._create_endpointer(channel, offset)
            yield from self._emit_new_utterances(utterances, channel)

    def _is_output_due(self, sample_count: int) -> bool:
        """Returns whether `sample_count` more samples may produce a final or an event."""
        next_hop = self.position + HOP_SAMPLES - self.position % HOP_SAMPLES
        next_endpoint = min(endpointer.next_endpoint for endpointer in self._endpointers)
        return self.position + sample_count >= min(next_hop, next_endpoint)

    def _process_pending_audio(self, is_batching: bool = False) -> Iterator[RecognizerInput]:
        if not self.pending_audio:
            return
        tracks, self.pending_audio = np.concatenate(self.pending_audio, axis=1), []
        # Split at hop boundaries, so that health events and utterances keep their order.
        while tracks.shape[1] >= (hop_remainder := HOP_SAMPLES - self.position % HOP_SAMPLES):
            yield from self._run_endpointers(tracks[:, :hop_remainder])
            yield from self._monitor.detect_events(self.position)
            tracks = tracks[:, hop_remainder:]
        if is_batching and not self._is_output_due(tracks.shape[1]):  # delays only interims
            self.pending_audio = [tracks]
        else:
            yield from self._run_endpointers(tracks)

    def _run_endpointers(self, tracks: Tracks) -> Iterator[RecognizerInput]:
        for channel, endpointer in enumerate(self._endpointers):
            start = endpointer.received_samples - self.position  # positive only after a resume
            yield from self._emit_new_utterances(
                endpointer.add_audio(tracks[channel, start:]), channel
            )
        self.position += tracks.shape[1]

    def _emit_new_utterances(
        self, items: Iterable[Utterance | LongPause], channel: int
    ) -> Iterator[RecognizerInput]:
        analyzer = self._monitor.channels[channel].quality
        for item in items:
            if isinstance(item, LongPause):
                yield LongPause(channel)
            elif item.end > self._finalized[channel]:
                cause = analyzer.get_suspected_cause(item.start, item.end)
                yield replace(item, channel=channel, suspected_cause=cause)

    def _create_endpointer(self, channel: int, offset: int) -> Endpointer:
        detector, meter = VoiceActivityDetector(), self._monitor.channels[channel].meter
        meter.clear_buffer()  # drops the silence appended by `finalize_utterances`

        def detect_speech(audio: Samples) -> list[float]:
            meter.add_audio(audio, probabilities := detector.process_audio(audio))
            return probabilities

        return Endpointer(detect_speech, select_endpointing(self._config), offset)

    def _should_decode_interim(self, interim: Utterance) -> bool:
        # Decoding a live utterance at a pause lowers the latency of its final.
        is_paused = interim.state is stream_items.UtteranceState.PAUSED
        return self._config.interims or (is_paused and not self._config.recorded)
