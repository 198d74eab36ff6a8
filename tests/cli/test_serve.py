import signal

import pytest

from stapes.app import warm_up
from stapes.app.roles import ROLE_SPECS, Role
from stapes.client import Client, Interaction
from stapes.runtime.settings import Settings
from stapes.store.settings import StoreSettings
from stapes.store.store import DEFAULT_TENANT, Store
from tests.support.audio import build_speech, encode_audio, encode_pcm
from tests.support.conversation import ResponseReader, build_raw_start, load_first_turns
from tests.support.servers import run_stapes_server


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_shuts_down_busy_server_gracefully(tmp_path, signal_number):
    audio = encode_pcm(load_first_turns(1))
    with (
        run_stapes_server(STAPES_DATA_DIR=str(tmp_path)) as server,
        Client(server.address) as client,
    ):
        dictation, reader = client.stream(), ResponseReader(client.converse(build_raw_start()))
        dictation.push(encode_audio(build_speech("no"), "ogg", "libopus", 48_000)[:-9])
        reader.stream.push(audio)
        reader.read_until_acknowledged(len(audio))
        job = client.interactions.submit(audio * 200, build_raw_start().config)
        watch = client.interactions.watch(job.id)
        assert any(interaction.state == Interaction.STATE_RUNNING for interaction in watch)
        server.send_signal(signal_number)
        assert server.wait(20) == 0
        assert server.stderr.read() == ""
        dictation.close()
        reader.stream.close()
    with Store(StoreSettings(data_dir=tmp_path)) as store:
        job, id = store.get_interaction(DEFAULT_TENANT, job.id), reader.stream.interaction_id
        assert (job.state, job.attempts) == (Interaction.STATE_QUEUED, 0)
        assert store.get_interaction(DEFAULT_TENANT, id).state == Interaction.STATE_LIVE
        assert b"".join(store.read_audio(DEFAULT_TENANT, id)) == audio


def test_capacity_is_measured_only_if_max_streams_is_unset(pipeline, monkeypatch):
    def get_stream_capacity():
        return warm_up.warm_up_role(
            ROLE_SPECS[Role.ALL], pipeline.local_stages, Settings(device="cpu")
        )

    monkeypatch.setattr(warm_up, "measure_capacity", lambda model, core_count: 7)
    monkeypatch.setenv("STAPES_MAX_STREAMS", "5")
    assert get_stream_capacity() == 5
    monkeypatch.delenv("STAPES_MAX_STREAMS")
    assert get_stream_capacity() == 7


@pytest.mark.parametrize(
    ("listen", "message"), [("0.0.0.0:0", "only loopback is safe"), ("50051", "expected HOST:PORT")]
)
def test_invalid_listen_address_is_rejected(run, listen, message):
    status, _, [line] = run("serve", "--listen", listen)
    assert status == 1
    assert line.endswith(message)
