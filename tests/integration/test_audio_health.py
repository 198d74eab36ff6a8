"""Audio-health events through the API and the command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stapes.app.pipeline import Pipeline
from stapes.client import Event, transcript_of
from stapes.core.acoustic import AcousticOutput
from stapes.core.transcript import Word
from stapes.errors import InvalidInputError
from stapes.gateway.audio_health.monitor import AudioHealthMonitor
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from tests.support.audio import build_raw_config, build_speech, encode_audio, encode_pcm, to_seconds
from tests.support.conversation import ResponseReader, build_raw_start, connect_through_proxy
from tests.support.degraded_audio import (
    build_clean_speech,
    build_clipped_speech,
    build_noisy_speech,
    build_white_noise,
    concatenate_audio,
)

NOISE = Event.TYPE_SPEECH_QUALITY_ISSUE, Event.CAUSE_NOISE
NOISE_RECOVERED = Event.TYPE_SPEECH_QUALITY_RECOVERED, Event.CAUSE_NOISE


def get_event_types(transcript):
    return [(event.type, event.cause) for event in transcript.events]


class StubModel:
    """Recognizes one confident word in each clip, so that events depend only on the signal."""

    def transcribe(self, clips):
        return [
            AcousticOutput(
                (Word("no", clip.start, clip.start + len(clip.audio)),),
                np.zeros((0, 1), np.float32),
                clip.start,
            )
            for clip in clips
        ]


@pytest.fixture(scope="module")
def stub_model_address(serve, settings):
    backend = Pipeline(settings, StubModel()).create_backend()
    with Store(StoreSettings()) as store, serve(backend, store) as address:
        yield address


@pytest.mark.parametrize("mode", ["dictation", "conversation"])
def test_issue_and_recovery_are_sent_once_across_reconnects(stub_model_address, mode):
    with connect_through_proxy(stub_model_address) as (proxy, client):
        open_stream = client.stream if mode == "dictation" else client.converse
        build_config = build_raw_config if mode == "dictation" else build_raw_start
        stream = open_stream(build_config(correction={"vocabulary": False}))
        reader = ResponseReader(stream)
        for audio, expected in (
            (build_noisy_speech(3, snr_db=5), NOISE),
            (concatenate_audio(build_noisy_speech(1), "dose", 5), NOISE_RECOVERED),
        ):
            stream.push(encode_pcm(audio))
            reader.read_until(
                lambda r, expected=expected: (r.event.type, r.event.cause) == expected
            )
            proxy.drop_connections()
        stream.push(encode_pcm(build_speech("no")))
        stream.end()
        assert get_event_types(transcript_of(reader.read_to_end())) == [NOISE, NOISE_RECOVERED]


def test_monitoring_does_not_change_transcript(client, monkeypatch):
    def dictate_noisy_speech():
        return transcript_of(
            client.stream(build_raw_config(), [encode_pcm(build_noisy_speech(4, snr_db=5))])
        )

    monitored = dictate_noisy_speech()
    monkeypatch.setattr(AudioHealthMonitor, "detect_events", lambda *_, **__: ())
    unmonitored = dictate_noisy_speech()
    assert (get_event_types(monitored), get_event_types(unmonitored)) == ([NOISE], [])
    assert monitored.segments == unmonitored.segments


def test_long_silence_threshold_is_configurable(client):
    audio = [encode_pcm(build_white_noise(4))]
    [event] = transcript_of(
        client.stream(build_raw_config(long_silence={"seconds": 3}), audio)
    ).events
    assert (event.type, round(to_seconds(event.end))) == (Event.TYPE_LONG_SILENCE, 3)
    with pytest.raises(InvalidInputError, match="long_silence"):
        list(client.stream(build_raw_config(long_silence={"seconds": 1}), audio))


def test_cli_reports_batch_event_with_channel_role(tmp_path):
    path = tmp_path / "visit.mp3"
    channels = np.stack(
        [
            concatenate_audio(build_clean_speech(2), build_white_noise(3)),
            concatenate_audio(build_white_noise(2), build_clipped_speech(3)),
        ]
    )
    path.write_bytes(encode_audio(channels, "mp3", "libmp3lame", 48_000, "stereo"))
    command = [
        Path(sys.executable).with_name("stapes"),
        "transcribe",
        path,
        "--channel-roles=doctor,patient",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " s: patient: the audio is clipping" in result.stderr
