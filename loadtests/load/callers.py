"""Runs one live stream or one batch job, and records its result and latencies."""

import time
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

import grpc

from loadtests.harness.server import RAW_AUDIO
from loadtests.load.speech import CallAudio
from stapes.client import Client, ConversationConfig, DictationConfig, Segment, StapesError, Start
from stapes.client.channel import open_channel
from stapes.core.formatting_options import FormattingOptions
from stapes.core.transcript import Word
from stapes.formatter.formatter import Formatter
from stapes.language import load_language
from stapes.v1.conversation_pb2 import ConverseRequest
from stapes.v1.conversation_pb2_grpc import ConversationServiceStub
from stapes.v1.dictation_pb2 import DictateRequest, End
from stapes.v1.dictation_pb2_grpc import DictationServiceStub
from stapes.v1.transcript_pb2 import Word as WordMessage

FRAME_SECONDS = 0.1
FRAME_BYTES = 3200
TIMESTAMP_TOLERANCE_SECONDS = 0.4  # a word's timestamp may be this far outside its utterance
TIMEOUT_MARGIN_SECONDS = 120  # added to the audio duration


@dataclass
class CallResult:
    speech: CallAudio
    text: str = ""
    error: str = ""
    elapsed_seconds: float = 0  # until the call ended or failed
    interim_count: int = 0
    # Seconds, by utterance: from its start to its first interim, and from its end to its final.
    first_interim_latencies: dict[int, float] = field(default_factory=dict)
    final_latencies: dict[int, float] = field(default_factory=dict)
    words: dict[int, list[str]] = field(default_factory=dict)

    def is_final_deferred(self, utterance_index: int) -> bool:
        """Returns True if the formatter needs lookahead to finalize utterance `utterance_index`."""
        words = tuple(map(Word, self.words[utterance_index]))
        formatter = Formatter(load_language(self.speech.language), FormattingOptions())
        return formatter.needs_lookahead(words)


def run_stream(
    address: str, call_audio: CallAudio, start_delay_seconds: float, is_conversation: bool
) -> CallResult:
    """Streams `call_audio` in real time after `start_delay_seconds`, and returns the result.

    Latency is measured from the scheduled send time, so it includes backpressure. A failure is
    recorded in `CallResult.error`.
    """
    time.sleep(start_delay_seconds)
    result, start_time = CallResult(call_audio), time.perf_counter()
    fields = {"raw_audio": RAW_AUDIO, "interim_results": True, "language": call_audio.language}
    # The gRPC stub is used directly, since `Client` would hide a failure by resuming.
    with open_channel(address, None, None) as channel:
        if is_conversation:
            rpc, request_type = ConversationServiceStub(channel).Converse, ConverseRequest
            first_request = request_type(
                start=Start(config=ConversationConfig(**fields), keep_nothing=True)
            )
        else:
            rpc, request_type = DictationServiceStub(channel).Dictate, DictateRequest
            first_request = request_type(config=DictationConfig(**fields))

        def generate_requests() -> Iterator[object]:
            yield first_request
            for number, start in enumerate(range(0, len(call_audio.audio), FRAME_BYTES), 1):
                time.sleep(max(0, start_time + number * FRAME_SECONDS - time.perf_counter()))
                yield request_type(audio=call_audio.audio[start : start + FRAME_BYTES])
            yield request_type(end=End())

        try:
            for response in rpc(
                generate_requests(), timeout=call_audio.duration_seconds + TIMEOUT_MARGIN_SECONDS
            ):
                if response.segment.words:
                    _record_segment(result, response.segment, time.perf_counter() - start_time)
        except grpc.RpcError as error:
            result.error = error.code().name
    result.elapsed_seconds = time.perf_counter() - start_time
    return result


def run_job(address: str, call_audio: CallAudio) -> CallResult:
    result, start_time = CallResult(call_audio), time.perf_counter()
    config = ConversationConfig(raw_audio=RAW_AUDIO, language=call_audio.language)
    try:
        with Client(address) as client:
            jobs = client.interactions
            result.text = jobs.wait(
                jobs.submit(call_audio.audio, config, keep_nothing=True).id
            ).text
    except StapesError as error:
        result.error = type(error).__name__
    result.elapsed_seconds = time.perf_counter() - start_time
    return result


def _record_segment(result: CallResult, segment: Segment, elapsed_seconds: float) -> None:
    spans = result.speech.spans

    def find_utterance_index(word: WordMessage) -> int:
        seconds = word.start.ToMilliseconds() / 1000 + TIMESTAMP_TOLERANCE_SECONDS
        return max(0, bisect_right(spans, seconds, key=lambda span: span[0]) - 1)

    last_index = find_utterance_index(segment.words[-1])
    if not segment.is_final:
        result.interim_count += 1
        result.first_interim_latencies.setdefault(
            last_index, elapsed_seconds - spans[last_index][0]
        )
        return
    result.text += segment.text
    for word in segment.words:  # the last final of an utterance sets its latency
        index = find_utterance_index(word)
        result.final_latencies[index] = elapsed_seconds - spans[index][1]
        result.words.setdefault(index, []).append(word.text)
