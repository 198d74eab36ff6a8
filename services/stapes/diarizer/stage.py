"""The diarizer stage: assigns a speaker to each word."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from stapes.core import stream_items
from stapes.core.async_streams import Stream
from stapes.core.stream_config import ResumeState, StreamConfig
from stapes.core.stream_items import FinalDiarization, RecognitionResult, RecognizerOutput
from stapes.core.transcript import Word
from stapes.diarizer.embeddings import SpeakerEmbeddings
from stapes.diarizer.phrase_embedding import embed_utterance
from stapes.diarizer.speaker_tracker import SpeakerTracker
from stapes.models.speaker.encoder import SpeakerEncoder
from stapes.runtime.inference_executor import InferenceExecutor


async def diarize_by_channel(outputs: Stream[RecognizerOutput]) -> Stream[RecognizerOutput]:
    async with aclosing(outputs):
        async for item in outputs:
            if isinstance(item, RecognitionResult):
                item = _replace_speakers(item, [item.utterance.channel + 1] * len(item.words))
            yield item


async def diarize_by_embedding(
    outputs: Stream[RecognizerOutput],
    config: StreamConfig,
    encoder: SpeakerEncoder,
    executor: InferenceExecutor,
) -> Stream[RecognizerOutput]:
    """Yields `outputs` with speakers set on final results. Also yields a DiarizerCheckpoint per
    final result that has words, and a FinalDiarization at the end of the stream."""
    async with aclosing(outputs):
        tracker = await asyncio.to_thread(_restore_tracker, config.speaker_count, config.resume)

        def assign_speakers(result: RecognitionResult) -> tuple[SpeakerEmbeddings, list[int]]:
            utterance = result.utterance
            embeddings = embed_utterance(encoder, utterance.audio, utterance.start, result.words)
            return embeddings, tracker.assign_speakers(embeddings)

        async for item in outputs:
            if isinstance(item, RecognitionResult) and item.words and item.utterance.state.final:
                task = partial(assign_speakers, item)
                embeddings, speakers = await executor.submit_job(task, config.recorded)
                yield stream_items.DiarizerCheckpoint(embeddings.to_bytes())
                item = _replace_speakers(item, speakers)
            elif isinstance(item, stream_items.Drained) and item.ended:
                yield await asyncio.to_thread(tracker.finalize_speakers)
            yield item


async def apply_final_diarization(outputs: Stream[RecognizerOutput]) -> Stream[RecognizerOutput]:
    """Yields RecognitionProgress per result, then the buffered `outputs` with final speakers."""
    buffered: list[RecognizerOutput] = []
    async with aclosing(outputs):
        async for item in outputs:
            if isinstance(item, RecognitionResult):
                buffered.append(item.strip_audio().strip_acoustic_output())
                yield stream_items.RecognitionProgress(item.utterance.end)
            elif isinstance(item, FinalDiarization):
                await asyncio.to_thread(_relabel_results, buffered, item)
            elif not isinstance(item, stream_items.DiarizerCheckpoint):
                buffered.append(item)
    for item in buffered:
        yield item
        await asyncio.sleep(0)  # hours of results must not block the event loop


def _relabel_results(outputs: list[RecognizerOutput], diarization: FinalDiarization) -> None:
    """Sets the speakers in `outputs` from `diarization`, numbered by first appearance."""
    labels: dict[int, int] = {}

    def assign_label(word: Word) -> int:
        if not word.speaker:  # the diarizer was unavailable for this word
            return 0
        return labels.setdefault(diarization.get_speaker(word.start, word.end), len(labels) + 1)

    for index, item in enumerate(outputs):
        if isinstance(item, RecognitionResult):
            outputs[index] = _replace_speakers(item, list(map(assign_label, item.words)))


def _replace_speakers(result: RecognitionResult, speakers: Sequence[int]) -> RecognitionResult:
    words = zip(result.words, speakers, strict=True)
    return replace(result, words=tuple(replace(word, speaker=speaker) for word, speaker in words))


def _restore_tracker(speaker_count: int | None, resume: ResumeState) -> SpeakerTracker:
    """Returns a tracker rebuilt from the embeddings that precede `resume.finalized_offsets[0]`."""
    history, cutoff = [], resume.finalized_offsets.get(0, 0)
    for data in reversed(resume.speaker_embeddings):
        phrases = SpeakerEmbeddings.from_bytes(data).phrases
        history.append(SpeakerEmbeddings(phrases[phrases["start"] < cutoff]))
        cutoff = phrases["start"].min(initial=cutoff)
    tracker = SpeakerTracker(speaker_count)
    for embeddings in reversed(history):
        tracker.assign_speakers(embeddings)
    return tracker
