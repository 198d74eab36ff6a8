"""End-to-end dictation tests with the real model and gRPC server."""

import asyncio
import gc
import itertools
import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from stapes.app.pipeline import Pipeline
from stapes.client import DictationConfig, Event, Formatting, Keyterm, RawAudio, transcript_of
from stapes.core.acoustic import AcousticOutput
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.gateway.segmentation.endpointer import BATCH_ENDPOINTING, LIVE_ENDPOINTING
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.v1.dictation_pb2 import DictateRequest, End, Flush, Keyterms
from stapes.v1.dictation_pb2_grpc import DictationServiceStub
from tests.support.audio import (
    AUDIO_DIRECTORY,
    build_raw_config,
    build_speech,
    encode_audio,
    encode_pcm,
    load_recording,
    split_chunks,
    to_seconds,
)
from tests.support.polling import wait_until

DOSE = "Start metoprolol 25 mg twice daily."
SENTENCE = "The patient denies chest pain or shortness of breath"
PLAIN_TEXT = (
    "we walked along the river in the morning and then sat under the old trees "
    "while the children played with their friends near the water"
)
REQUEST_FIELDS = {
    DictationConfig: "config",
    bytes: "audio",
    Flush: "flush",
    Keyterms: "keyterms",
    End: "end",
}


@pytest.fixture(scope="module")
def channel(address):
    with grpc.insecure_channel(address) as grpc_channel:
        yield grpc_channel


@pytest.fixture(autouse=True)
def check_leaks_and_logs(serve, channel, caplog):
    assert get_health_status(channel) == health_pb2.HealthCheckResponse.SERVING
    task_count = len(asyncio.all_tasks(serve.loop))
    caplog.set_level(logging.DEBUG)
    yield
    assert wait_until(lambda: len(asyncio.all_tasks(serve.loop)) <= task_count)
    assert wait_until(lambda: "decoder" not in [thread.name for thread in threading.enumerate()])
    log_text = " ".join(map(logging.Formatter().format, caplog.get_records("call"))).lower()
    assert not [word for word in ("metoprolol", "chest", "milligrams") if word in log_text]


@pytest.fixture
def start_server(serve, settings, model):
    """Returns a context manager factory for a server with overridden settings or a stub model."""

    @contextmanager
    def run_server(model=model, **overrides):
        backend = Pipeline(settings.model_copy(update=overrides), model).create_backend()
        with (
            Store(StoreSettings()) as store,
            serve(backend, store) as address,
            grpc.insecure_channel(address) as channel,
        ):
            yield channel, backend.stream_limiter

    return run_server


def get_health_status(channel, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    return health_pb2_grpc.HealthStub(channel).Check(request).status


def start_call(channel, *items):
    """Starts and returns a Dictate call that sends `items`. Callable items are invoked instead."""

    def generate_requests():
        for item in items:
            if callable(item):
                item()
            else:
                yield DictateRequest(
                    **{REQUEST_FIELDS[type(item)]: item} if item is not None else {}
                )

    return DictationServiceStub(channel).Dictate(generate_requests(), timeout=300)


def dictate_audio(channel, audio, chunk_bytes=3200, **config):
    return transcript_of(
        start_call(
            channel,
            build_raw_config(**config),
            *split_chunks(encode_pcm(audio), chunk_bytes),
            End(),
        )
    )


def get_final_texts(responses):
    return [response.segment.text for response in responses if response.segment.is_final]


def read_until_field(field_name, responses):
    """Returns `responses` up to and including the first with `field_name`, or else raises."""
    received = []
    for response in responses:
        received.append(response)
        if response.HasField(field_name):
            return received
    raise AssertionError(f"no response has the field {field_name}")


def read_until_error(responses):
    received = []
    with pytest.raises(grpc.RpcError) as error_info:
        received.extend(responses)
    return get_final_texts(received), error_info.value.code(), error_info.value.details()


@pytest.mark.parametrize(
    ("parts", "finals"),
    [
        (["degrees"], ["The angle measures 74°"]),
        (["four_hundred", 0.6, "forty_four"], ["Give 444 mg"]),
        (["four_hundred", 2, "forty_four"], ["Give 400", " forty four milligrams"]),  # or 444?
        (["sentence", 2, "period"], [SENTENCE, "."]),
        (["no"], ["No"]),
        (["comma"], [","]),
        (["comma_unclear"], [","]),
        (["sentence", 1, "comma_unclear"], [SENTENCE, ","]),
        (["sentence", 30, "dose"], [SENTENCE, " s" + DOSE[1:]]),
        (["sentence", 0.4], [SENTENCE]),
        (["question"], ["What dose of warfarin should she take"]),
        (["at_present"], ["At present"]),
    ],
    ids=str,
)
def test_final_segments_match_expected_text(channel, parts, finals):
    assert [
        segment.text for segment in dictate_audio(channel, build_speech(*parts)).segments
    ] == finals


@pytest.mark.parametrize(
    "paragraph_index",
    [0, pytest.param(1, marks=pytest.mark.xfail(reason="the ceftriaxone edit also replaces give"))],
)
def test_note_file_is_transcribed_and_formatted(client, paragraph_index):
    expected = [
        "She has pyelonephritis with mild thrombocytopenia. Blood pressure is 118/76. "
        "There is no splenomegaly.",
        "Plan: give ceftriaxone 2 g daily and continue rosuvastatin 10 mg at night.",
    ]
    paragraphs = client.dictate(AUDIO_DIRECTORY / "note.flac").text.split("\n\n")
    assert paragraphs[paragraph_index] == expected[paragraph_index]


@pytest.mark.parametrize(
    "encode_recording",
    [
        pytest.param(lambda x: encode_audio(x, "wav", "pcm_mulaw", 8000), id="telephone"),
        pytest.param(
            lambda x: encode_audio(x * 32767, "wav", "pcm_f32le"), id="floats on a 16-bit scale"
        ),
        pytest.param(lambda x: encode_audio(x / 100, "wav", "pcm_s16le"), id="40 dB too quiet"),
        pytest.param(lambda x: encode_audio(x / 4 + 0.3, "wav", "pcm_s16le"), id="offset"),
        pytest.param(
            lambda x: encode_audio(np.array([x, -x]), "flac", "flac", 44100, "stereo"),
            id="opposite phase",
        ),
    ],
)
def test_degraded_recording_is_transcribed(client, encode_recording):
    assert client.dictate(encode_recording(build_speech(0.3, "sentence"))).text == SENTENCE


def test_final_is_sent_after_short_silence_following_long_silence(channel):
    may_end = threading.Event()
    responses = start_call(
        channel,
        build_raw_config(),
        encode_pcm(build_speech(30, "sentence", 0.6)),
        may_end.wait,
        End(),
    )
    assert get_final_texts(read_until_field("segment", responses)) == [SENTENCE]
    may_end.set()
    assert get_final_texts(responses) == []


def test_incomplete_number_is_finalized_within_1500_ms(channel):
    may_end = threading.Event()
    responses = start_call(
        channel,
        build_raw_config(),
        encode_pcm(build_speech("four_hundred", 1.5)),
        may_end.wait,
        End(),
    )
    assert get_final_texts(read_until_field("segment", responses)) == ["Give 400"]
    may_end.set()
    assert get_final_texts(responses) == []


def test_number_split_by_long_pause_is_flagged(channel):
    [_, remainder] = dictate_audio(channel, build_speech("four_hundred", 2, "forty_four")).segments
    assert remainder.tokens[0].HasField("review")


def test_timestamps_follow_sample_count(channel):
    audio = build_speech(1, "at_present", 9)[: to_samples(10.24)]  # a whole number of VAD frames
    transcript = dictate_audio(channel, np.tile(audio, 5))
    starts = [to_seconds(segment.start) for segment in transcript.segments]
    assert starts == pytest.approx([1 + i * len(audio) / SAMPLE_RATE for i in range(5)], abs=0.25)
    assert to_seconds(transcript.duration) == 5 * len(audio) / SAMPLE_RATE


def test_dose_token_spans_its_words(channel):
    [segment] = dictate_audio(channel, load_recording("dose")).segments
    [dose] = [token for token in segment.tokens if token.text == "25 mg"]
    words = segment.words[dose.first_word :][: dose.word_count]
    assert [word.text for word in words] == ["twenty", "five", "milligrams"]
    assert (dose.start, dose.end) == (words[0].start, words[-1].end)


def test_punctuation_none_keeps_spoken_punctuation(channel):
    formatting = Formatting(punctuation=Formatting.PUNCTUATION_NONE)
    text = dictate_audio(channel, load_recording("dose"), formatting=formatting).text
    assert text == "Start metoprolol 25 mg twice daily period"


def test_finals_do_not_depend_on_chunk_size_or_interims(channel):
    audio = build_speech("four_hundred", 0.6, "forty_four", 0.25, "no", 0.5, "period")
    expected = dictate_audio(channel, audio, chunk_bytes=1 << 20)
    assert dictate_audio(channel, audio, chunk_bytes=101) == expected
    assert dictate_audio(channel, audio, chunk_bytes=640, interim_results=True) == expected


def test_concurrent_streams_match_sequential_results(channel, uncached_encoder):
    clips = [load_recording(name) for name in ("no", "four_hundred", "period", "at_present")]
    expected = [dictate_audio(channel, clip) for clip in clips]
    with ThreadPoolExecutor(4) as executor:
        assert (
            list(executor.map(lambda clip: dictate_audio(channel, clip, chunk_bytes=640), clips))
            == expected
        )


@pytest.mark.parametrize(
    ("endpointing", "repeat_count", "delay_seconds"),
    [(LIVE_ENDPOINTING, 3, 0), (BATCH_ENDPOINTING, 5, 0.04)],
)
def test_forced_cut_neither_drops_nor_duplicates_words(
    channel, endpointing, repeat_count, delay_seconds
):
    clip = load_recording("plain")
    # Remove the low-energy blocks, so that the VAD finds no pause.
    blocks = clip[: len(clip) // 320 * 320].reshape(-1, 320)
    energy = np.convolve(blocks.std(axis=1), np.ones(5), "same")
    continuous_speech = np.tile(blocks[energy > 0.03 * energy.max()].ravel(), repeat_count)
    transcript = dictate_audio(
        channel,
        np.r_[build_speech(delay_seconds), continuous_speech],
        recorded=endpointing is BATCH_ENDPOINTING,
    )
    assert transcript.text.lower().split() == PLAIN_TEXT.split() * repeat_count
    ends = [to_seconds(segment.end) for segment in transcript.segments]
    assert len(ends) >= 2
    assert to_samples(ends[0]) > endpointing.max_samples - to_samples(6)
    words = [word for segment in transcript.segments for word in segment.words]
    assert all(
        to_seconds(previous.start) < to_seconds(word.start)
        for previous, word in itertools.pairwise(words)
    )


def build_cough():
    noise = np.random.default_rng(0).normal(0, 0.3, to_samples(0.4))
    burst = np.convolve(noise, np.hanning(12) / 4, "same") * np.exp(-np.linspace(0, 5, len(noise)))
    return np.r_[build_speech(0.5), burst, build_speech(0.2), burst, build_speech(1)]


@pytest.mark.parametrize(
    "audio", [build_speech(600), build_cough()], ids=["ten minutes of silence", "cough"]
)
def test_non_speech_produces_no_text_with_boosted_keyterms(channel, audio):
    keyterms = [Keyterm(text=text, boost=3) for text in ("warfarin", "huh", "period")]
    assert not dictate_audio(channel, audio, 1 << 20, keyterms=keyterms).segments


def test_unrelated_keyterms_do_not_change_text(channel):
    syllables = ["ba", "ko", "ri", "zu", "ne", "vo", "ta", "mi", "lo", "fe"]
    keyterms = [Keyterm(text="".join(s) + "mab") for s in itertools.product(syllables, repeat=3)]
    assert dictate_audio(channel, load_recording("dose"), keyterms=keyterms).text == DOSE


def test_spelled_keyterm_uses_written_form(channel):
    transcript = dictate_audio(channel, load_recording("glp"), keyterms=[Keyterm(text="GLP-1")])
    assert transcript.text == "She takes a GLP-1 agonist"


def test_keyterm_update_applies_from_its_stream_position(channel):
    audio = encode_pcm(build_speech("at_present", 2))
    update = Keyterms(keyterms=[Keyterm(text="PreSent")])
    responses = start_call(
        channel, build_raw_config(), audio, update, audio, Keyterms(), audio, End()
    )
    assert get_final_texts(responses) == ["At present", " at PreSent", " at present"]


def test_interims_have_id_of_their_final(channel):
    audio, may_continue = encode_pcm(build_speech("sentence", 1, "no")), threading.Event()
    config = build_raw_config(interim_results=True)
    responses = start_call(
        channel, config, audio[:60_000], may_continue.wait, audio[60_000:], End()
    )
    first = read_until_field("segment", responses)[-1].segment
    may_continue.set()
    assert (first.id, first.is_final) == (1, False)
    assert first.text.startswith("The patient")
    finals = []
    for segment in (response.segment for response in responses if response.HasField("segment")):
        assert segment.id == len(finals) + 1
        finals += [segment.text] * segment.is_final
    assert finals == [SENTENCE, " no"]


def test_flush_drains_pipeline_and_stream_continues(channel):
    first, may_continue = load_recording("four_hundred"), threading.Event()
    remainder = encode_pcm(load_recording("at_present"))
    responses = start_call(
        channel,
        build_raw_config(),
        Flush(),
        encode_pcm(first),
        Flush(),
        may_continue.wait,
        remainder,
        End(),
    )
    assert to_seconds(read_until_field("flushed", responses)[-1].flushed.offset) == 0
    drained = read_until_field("flushed", responses)
    may_continue.set()
    assert get_final_texts(drained) == ["Give 400"]
    assert to_samples(to_seconds(drained[-1].flushed.offset)) == len(first)
    [final, ended] = responses
    assert final.segment.text == " at present"
    assert len(first) <= to_samples(to_seconds(final.segment.start)) < len(first) + to_samples(0.3)
    assert ended.HasField("ended")


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_s16le"), ("ogg", "libopus"), ("webm", "libopus")]
)
def test_flush_drains_first_word_of_container(channel, container, codec):
    data = encode_audio(load_recording("no"), container, codec, live=True)
    responses = list(start_call(channel, DictationConfig(), data, Flush(), End()))
    assert get_final_texts(read_until_field("flushed", responses)) == ["No"]


def test_config_is_echoed_with_defaults(channel):
    [first, _] = start_call(channel, build_raw_config(language="en-US"), bytes(2), End())
    assert first.config.language == "en"
    assert first.config.raw_audio.channels == 1
    assert first.config.formatting.dates == Formatting.DATES_LONG


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([bytes(2)], "the first message must be config, not audio"),
        ([], "closed without an end message"),
        ([build_raw_config(), build_raw_config()], "config may only be the first message"),
        ([build_raw_config(), None], "must set audio, flush, keyterms or end"),
        ([build_raw_config(language="tlh")], "language: "),
        ([DictationConfig(raw_audio=RawAudio())], "raw_audio: sample_rate is 0 Hz"),
        ([build_raw_config(formatting=Formatting(dates=99))], "formatting: dates"),
        ([build_raw_config(keyterms=[Keyterm(text="metoprolol" * 11)])], "keyterms[0]: "),
        (
            [build_raw_config(), Keyterms(keyterms=[Keyterm(text="a", boost=np.nan)])],
            "keyterms[0]: ",
        ),
        ([build_raw_config(), End()], "the audio is empty"),
        ([DictationConfig(), End()], "the audio is empty"),
        ([DictationConfig(), b"metoprolol" * 999, End()], "not WAV"),
    ],
)
def test_invalid_request_is_rejected(channel, items, message):
    _, code, details = read_until_error(start_call(channel, *items))
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert message in details
    assert "metoprolol" not in details


@pytest.mark.parametrize("container", [None, "wav", "flac"])
def test_half_close_returns_finals_then_error(channel, container):
    audio = load_recording("four_hundred")
    items = build_raw_config(), encode_pcm(audio)
    if container:
        codec = {"wav": "pcm_s16le", "flac": "flac"}[container]
        items = DictationConfig(), encode_audio(audio, container, codec, live=True)
    assert read_until_error(start_call(channel, *items)) == (
        ["Give 400"],
        grpc.StatusCode.INVALID_ARGUMENT,
        "the stream was closed without an end message",
    )


def test_truncated_file_returns_finals_then_error(channel):
    data = encode_audio(build_speech("no", 3), "wav", "pcm_s16le")[:-32_000]
    finals, _, details = read_until_error(start_call(channel, DictationConfig(), data, End()))
    assert finals == ["No"]
    assert "truncated" in details


def test_health_and_reflection_services_respond(channel):
    assert (
        get_health_status(channel, "stapes.v1.DictationService")
        == health_pb2.HealthCheckResponse.SERVING
    )
    services = ProtoReflectionDescriptorDatabase(channel)
    assert "stapes.v1.DictationService" in services.get_services()
    assert services.FindFileContainingSymbol("stapes.v1.DictationService").service


def test_stream_limit_rejects_only_new_streams(start_server):
    with start_server(max_streams=1) as (channel, limiter):
        may_continue = threading.Event()
        responses = start_call(
            channel, build_raw_config(), may_continue.wait, encode_pcm(load_recording("no")), End()
        )
        next(responses)
        assert (
            read_until_error(start_call(channel, build_raw_config()))[1]
            == grpc.StatusCode.RESOURCE_EXHAUSTED
        )
        may_continue.set()
        assert get_final_texts(responses) == ["No"]
        assert wait_until(lambda: limiter.active_count == 0)


def test_idle_timeout_resets_on_each_message(start_server):
    with start_server(idle_seconds=1) as (channel, _):
        may_end = threading.Event()
        delayed_items = [bytes(2), lambda: time.sleep(0.3)] * 4
        outcome = read_until_error(
            start_call(
                channel,
                build_raw_config(),
                *delayed_items,
                encode_pcm(load_recording("no")),
                may_end.wait,
            )
        )
        may_end.set()
        assert outcome == (
            ["No"],
            grpc.StatusCode.DEADLINE_EXCEEDED,
            "the stream sent nothing for 1 s",
        )


class StubModel:
    """Recognizes no words, or raises an error whose message contains transcript text."""

    def __init__(self, should_fail=False):
        self._should_fail = should_fail

    def transcribe(self, clips):
        if self._should_fail:
            time.sleep(0.1)
            raise ValueError("meto" + "prolol")
        return [AcousticOutput((), np.zeros((0, 1), np.float32), clip.start) for clip in clips]


def test_speech_without_words_emits_event(start_server):
    with start_server(StubModel()) as (channel, _):
        [event] = dictate_audio(channel, build_speech(2, "sentence")).events
    assert event.type == Event.TYPE_SPEECH_WITHOUT_WORDS
    assert to_seconds(event.start) == pytest.approx(2, abs=0.4)


def test_internal_error_omits_transcript_text(start_server):
    with start_server(StubModel(should_fail=True)) as (channel, _):
        outcome = read_until_error(
            start_call(
                channel, build_raw_config(), encode_pcm(build_speech(*["no", 0.5] * 6)), End()
            )
        )
    gc.collect()  # asyncio logs a failed job when it is freed
    assert outcome == ([], grpc.StatusCode.INTERNAL, "internal error: ValueError")


def test_cancelled_streams_leak_no_objects(start_server):
    audio = build_speech("no", 0.4)
    initial_requests = [
        (build_raw_config(), encode_pcm(audio)),
        (DictationConfig(), encode_audio(audio, "flac", "flac")[:5000]),
        (DictationConfig(), encode_audio(audio, "ipod", "aac")[:2000]),
        (DictationConfig(),),
    ]

    def cancel_stream(index):
        cancelled = threading.Event()
        responses = start_call(channel, *initial_requests[index % 4], Flush(), cancelled.wait)
        read_until_field("flushed" if index % 3 else "config", responses)
        responses.cancel()
        cancelled.set()

    def count_objects_after_cancellations(stream_count):
        list(executor.map(cancel_stream, range(stream_count)))
        assert wait_until(lambda: limiter.active_count == 0)
        gc.collect()
        return sum(type(item) is not logging.LogRecord for item in gc.get_objects())

    stream_count = int(os.environ.get("CANCELLED_STREAMS", 600))
    with (
        start_server(StubModel(), max_streams=999) as (channel, limiter),
        ThreadPoolExecutor(4) as executor,
    ):
        baseline_count = count_objects_after_cancellations(48)
        assert count_objects_after_cancellations(stream_count) - baseline_count < 500
