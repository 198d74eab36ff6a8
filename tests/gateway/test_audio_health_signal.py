"""Audio-health events derived from the signal, with the real VAD."""

from dataclasses import replace

import numpy as np
import pytest
import soxr

from stapes.core.audio_format import PcmFormat
from stapes.core.stream_config import ResumeState, StreamConfig
from stapes.core.stream_items import Flush, Utterance
from stapes.core.transcript import SAMPLE_RATE, Event, to_samples
from stapes.evaluation.noise import mix_noise
from stapes.gateway.segmentation.stage import segment_speech
from tests.support.audio import build_speech, encode_audio, encode_pcm, iterate_async, split_chunks
from tests.support.degraded_audio import (
    build_clean_speech,
    build_clipped_speech,
    build_noisy_speech,
    build_white_noise,
    concatenate_audio,
)

NOISE = "SPEECH_QUALITY_ISSUE NOISE"
CLIPPING = "SPEECH_QUALITY_ISSUE CLIPPING"
DEAD_MICROPHONE = "LONG_SILENCE DEAD_MICROPHONE"
MONO = StreamConfig(pcm=PcmFormat())
STEREO = StreamConfig(
    pcm=PcmFormat(channels=2), conversation=True, channel_roles=("doctor", "patient")
)


async def run_segmenter(audio, config=MONO, chunk_bytes=32_000):
    requests = audio if isinstance(audio, list) else split_chunks(encode_pcm(audio.T), chunk_bytes)
    return [item async for item in segment_speech(iterate_async(requests), config)]


async def collect_events(audio, config=MONO):
    return [item for item in await run_segmenter(audio, config) if isinstance(item, Event)]


def format_events(events):
    return [f"{e.type.name} {e.cause.name}" if e.cause else e.type.name for e in events]


def get_end_seconds(event):
    return event.end / SAMPLE_RATE


@pytest.mark.parametrize(
    "build_audio",
    [
        lambda: build_clean_speech(20),
        lambda: build_noisy_speech(10, snr_db=30),
        lambda: build_clean_speech(10) / np.abs(build_clean_speech(10)).max(),
        lambda: build_clean_speech(10) / 10,
        lambda: soxr.resample(soxr.resample(build_clean_speech(10), 16_000, 8000), 8000, 16_000),
        lambda: build_speech("no"),
        lambda: build_speech(2, "sentence", 9, "dose", 5, "no", 9),
        lambda: concatenate_audio(
            build_white_noise(8), build_clean_speech(3), build_white_noise(8)
        ),
        lambda: concatenate_audio(
            build_clean_speech(4), build_noisy_speech(2.5) / 30, build_clean_speech(2)
        ),
    ],
    ids=[
        "clean",
        "hiss",
        "full scale",
        "soft",
        "telephone",
        "a word",
        "gated",
        "room tone",
        "murmur",
    ],
)
async def test_healthy_audio_emits_no_events(build_audio):
    assert await collect_events(build_audio()) == []


@pytest.mark.parametrize(
    ("build_fault", "cause"),
    [
        (build_noisy_speech, "NOISE"),
        (build_clipped_speech, "CLIPPING"),
        (lambda seconds: build_clean_speech(seconds) / 250, "TOO_QUIET"),
    ],
)
async def test_fault_emits_one_issue_and_one_recovery(build_fault, cause):
    issue, recovery = events = await collect_events(
        concatenate_audio(build_clean_speech(5), build_fault(10), build_clean_speech(10))
    )
    assert format_events(events) == [
        f"SPEECH_QUALITY_ISSUE {cause}",
        f"SPEECH_QUALITY_RECOVERED {cause}",
    ]
    assert 5 < get_end_seconds(issue) < (9 if cause == "TOO_QUIET" else 8)
    assert 15 < get_end_seconds(recovery) < 21


@pytest.mark.parametrize(
    ("container", "codec", "sample_rate"),
    [
        ("wav", "pcm_s16le", 44_100),
        ("wav", "pcm_mulaw", 8000),
        ("mp3", "libmp3lame", 22_050),
        ("ogg", "libopus", 48_000),
        ("mp4", "aac", 16_000),
    ],
)
@pytest.mark.parametrize(
    ("build_audio", "expected"),
    [
        (lambda: build_noisy_speech(3), [NOISE]),
        (lambda: build_noisy_speech(1.5), [NOISE]),
        (lambda: build_clipped_speech(3), [CLIPPING]),
        (lambda: build_clean_speech(3) / 100, ["SPEECH_QUALITY_ISSUE TOO_QUIET"]),
        (lambda: build_clean_speech(3), []),
    ],
    ids=["noisy", "shorter", "clipped", "quiet", "clean"],
)
async def test_short_file_quality_is_classified_in_every_format(
    build_audio, expected, container, codec, sample_rate
):
    assert (
        format_events(
            await collect_events(
                [encode_audio(build_audio(), container, codec, sample_rate)], StreamConfig()
            )
        )
        == expected
    )


async def test_clipping_is_detected_after_attenuation():
    assert format_events(await collect_events(build_clipped_speech(3) / 4)) == [CLIPPING]


async def test_babble_is_classified_as_competing_speech():
    voices = (
        np.roll(build_clean_speech(20), to_samples(3.3 * i))[: to_samples(6)] for i in range(1, 6)
    )
    shifted_voices = (soxr.resample(v, 16_000, 14_000 + 900 * i) for i, v in enumerate(voices))
    babble = sum(np.resize(voice, to_samples(6)) for voice in shifted_voices)
    assert format_events(await collect_events(mix_noise(build_clean_speech(6), babble, 0))) == [
        "SPEECH_QUALITY_ISSUE COMPETING_SPEECH"
    ]


async def test_transient_is_noise_only_during_speech():
    knock = concatenate_audio(4.5, build_white_noise(0.1, 0.2), 3.4)
    assert format_events(await collect_events(build_clean_speech(8) / 8 + knock))[0] == NOISE
    assert (
        await collect_events(
            concatenate_audio(build_clean_speech(2) / 8, build_white_noise(6, 1e-4)) + knock
        )
        == []
    )


async def test_noise_without_speech_is_reported_and_recovers():
    events = await collect_events(
        concatenate_audio(build_white_noise(4, 0.05), build_white_noise(5.5))
    )
    assert format_events(events) == [NOISE, "SPEECH_QUALITY_RECOVERED NOISE"]


async def test_intermittent_noise_does_not_flap():
    assert format_events(
        await collect_events(concatenate_audio(*[build_noisy_speech(3), build_clean_speech(2)] * 6))
    ) == [NOISE]
    assert (
        len(
            await collect_events(
                concatenate_audio(*[build_noisy_speech(3), build_clean_speech(6)] * 6)
            )
        )
        == 3
    )
    assert format_events(
        await collect_events(
            concatenate_audio(*[build_noisy_speech(3, snr) for snr in (5, 14)] * 5)
        )
    ) == [NOISE]


@pytest.mark.parametrize("pause", [12, build_white_noise(12)], ids=["digital", "room tone"])
async def test_long_silence_is_reported_after_ten_seconds_until_speech(pause):
    speech_seconds = len(build_speech("sentence")) / SAMPLE_RATE
    issue, recovery = events = await collect_events(concatenate_audio("sentence", pause, "no", 1))
    assert format_events(events) == ["LONG_SILENCE", "LONG_SILENCE_RECOVERED"]
    assert (issue.start / SAMPLE_RATE, get_end_seconds(issue)) == pytest.approx(
        (speech_seconds, speech_seconds + 10), abs=0.7
    )
    assert get_end_seconds(recovery) == pytest.approx(speech_seconds + 12.5, abs=0.7)


async def test_long_silence_threshold_is_configurable():
    [issue] = await collect_events(
        build_white_noise(6), replace(MONO, long_silence_samples=to_samples(4))
    )
    assert get_end_seconds(issue) == pytest.approx(4.25, abs=0.3)
    assert (
        await collect_events(
            build_white_noise(14), replace(MONO, long_silence_samples=to_samples(15))
        )
        == []
    )


@pytest.mark.parametrize(
    "build_prefix",
    [
        lambda: build_white_noise(0),
        lambda: concatenate_audio(build_white_noise(2), "no", build_white_noise(0.3)),
        lambda: build_clean_speech(3)[
            : np.abs(build_clean_speech(3)[to_samples(1) :]).argmax() + to_samples(1.03)
        ],
    ],
    ids=["from the start", "after room tone", "inside a word"],
)
@pytest.mark.parametrize("dc_offset", [0, 0.01])
async def test_dead_microphone_is_reported_before_long_silence(build_prefix, dc_offset):
    dropout_seconds = len(build_prefix()) / SAMPLE_RATE
    issue, _ = events = await collect_events(
        concatenate_audio(build_prefix(), 12, build_white_noise(1), "no") + dc_offset
    )
    assert format_events(events) == [DEAD_MICROPHONE, "LONG_SILENCE_RECOVERED DEAD_MICROPHONE"]
    assert get_end_seconds(issue) == pytest.approx(dropout_seconds + 3.3, abs=0.4)


@pytest.mark.parametrize(
    "build_listener_audio",
    [
        lambda: build_white_noise(20),
        lambda: build_speech(20),
        lambda: build_clean_speech(20) / 150,
        lambda: build_noisy_speech(20) / 20,
    ],
    ids=["room tone", "muted", "leak", "noisy leak"],
)
async def test_silent_channel_is_healthy_while_another_has_speech(build_listener_audio):
    channels = (
        concatenate_audio(build_clean_speech(20), build_listener_audio()),
        concatenate_audio(build_listener_audio(), build_clean_speech(20)),
    )
    assert await collect_events(np.stack(channels), STEREO) == []


async def test_events_are_reported_per_channel():
    doctor, patient = (
        concatenate_audio(build_clean_speech(4), build_white_noise(16)),
        concatenate_audio(build_white_noise(4), build_clipped_speech(4), build_white_noise(12)),
    )
    events = await collect_events(np.stack([doctor, patient]), STEREO)
    assert list(zip(format_events(events), (event.channel for event in events), strict=True)) == [
        (CLIPPING, 1),
        ("LONG_SILENCE", 0),
        ("LONG_SILENCE", 1),
    ]
    assert events[0].message.startswith("patient: ")


@pytest.mark.parametrize(("seconds", "expected_seconds"), [(8, 8), (35, 30.2)])
async def test_channel_without_signal_is_reported_as_dead_microphone(seconds, expected_seconds):
    [event] = await collect_events(
        np.stack([build_clean_speech(seconds), build_speech(seconds)]), STEREO
    )
    assert (format_events([event]), event.channel, round(get_end_seconds(event), 1)) == (
        [DEAD_MICROPHONE],
        1,
        expected_seconds,
    )


def build_faulty_audio():
    return concatenate_audio(
        4,
        build_clean_speech(4),
        build_noisy_speech(5),
        build_clean_speech(7),
        build_clipped_speech(3),
        build_white_noise(12),
        build_clean_speech(8),
    )


async def test_events_and_their_order_do_not_depend_on_chunk_size():
    async def summarize_output(chunk_bytes):
        return [
            item if isinstance(item, Event) else (item.start, item.end, item.suspected_cause)
            for item in await run_segmenter(build_faulty_audio(), chunk_bytes=chunk_bytes)
            if isinstance(item, Event) or (isinstance(item, Utterance) and item.final)
        ]

    expected = await summarize_output(10**8)
    assert sum(isinstance(item, Event) for item in expected) == 8
    assert await summarize_output(642) == await summarize_output(16_384) == expected


async def test_flush_analyzes_pending_audio_without_adding_silence():
    requests = [encode_pcm(build_noisy_speech(1.5)), Flush()] + [
        encode_pcm(build_noisy_speech(0.3)),
        Flush(),
    ] * 12
    [event] = await collect_events(requests)
    assert (format_events([event]), get_end_seconds(event)) == ([NOISE], 1.5)


async def test_flushes_do_not_shorten_hold_time():
    assert format_events(
        await collect_events(
            [
                encode_pcm(concatenate_audio(build_noisy_speech(3), build_clean_speech(2.5))),
                *[Flush()] * 10,
            ]
        )
    ) == [NOISE]


@pytest.mark.parametrize("received_count", range(9))
async def test_resumed_stream_emits_only_remaining_events(received_count):
    audio = concatenate_audio(build_clean_speech(40), build_white_noise(2), build_faulty_audio())
    expected = await collect_events(audio)
    assert len(expected) == 8
    finalized_offset = (
        expected[received_count - 1].end - to_samples(1) if received_count else to_samples(39)
    )
    start = to_samples(finalized_offset // SAMPLE_RATE - 32)
    resume = ResumeState(start, {0: finalized_offset}, events=tuple(expected[:received_count]))
    actual = await collect_events(audio[start:], replace(MONO, resume=resume))
    assert [(e.type, e.cause, e.end) for e in actual] == [
        (e.type, e.cause, e.end) for e in expected[received_count:]
    ]
