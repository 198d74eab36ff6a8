"""The pipeline config and the echoed config of requests that name a profile."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from stapes.client import (
    ConversationConfig,
    Formatting,
    Keyterm,
    NotFoundError,
    ProfileSettings,
    RawAudio,
    Resume,
    Start,
    transcript_of,
)
from stapes.core.formatting_options import Dates, Numerals, Punctuation
from stapes.core.stream_items import KeytermsUpdate
from stapes.errors import UnavailableError
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.v1.transcript_pb2 import Event
from tests.store.factories import CANARY, run_worker
from tests.support.audio import AUDIO_DIRECTORY, build_raw_config
from tests.support.polling import wait_until
from tests.support.servers import embedded_only

pytest_plugins = ["tests.support.servers"]
pytestmark = embedded_only

ONE_SECOND = bytes(32_000)
WARD_SETTINGS = ProfileSettings(
    language="en-GB",
    formatting={
        "punctuation": "PUNCTUATION_NONE",
        "dates": "DATES_ISO",
        "numbers": "NUMERALS_DIGITS",
        "replacements": [{"find": "bp", "replace": CANARY}, {"find": "pt", "replace": "patient"}],
    },
    keyterms=[{"text": CANARY}, {"text": "Both", "boost": 2}],
    correction={"vocabulary": False, "prompt": CANARY},
    commands={"commands": [{"id": "sign", "phrases": ["sign the note"]}]},
)
CONVERSATION_CONFIG = ConversationConfig(profile="ward", raw_audio=RawAudio(sample_rate=16_000))


@pytest.fixture(autouse=True)
def ward_profile(admin_client):
    return admin_client.profiles.save("ward", WARD_SETTINGS)


def get_keyterm_texts(keyterms):
    return [keyterm.text for keyterm in keyterms]


def get_skip_messages(events):
    return [event.message for event in events if event.type == Event.TYPE_CORRECTION_SKIPPED]


def test_request_overrides_profile_and_lists_are_merged(admin_client, scripted_pipeline):
    admin_client.profiles.teach("ward", [("zorbatrel", "Zorvatrel")])
    formatting = Formatting(dates="DATES_SHORT", replacements=[{"find": "PT", "replace": "physio"}])
    request_config = build_raw_config(
        profile="ward", formatting=formatting, keyterms=[Keyterm(text="both")]
    )
    echo, *_ = admin_client.stream(request_config, [ONE_SECOND])
    [(config, _)] = scripted_pipeline.calls
    assert (config.language, config.correctors.vocabulary) == ("en-GB", False)
    assert (config.formatting.dates, config.formatting.numbers) == (Dates.SHORT, Numerals.DIGITS)
    assert [rule.replace for rule in config.formatting.replacements] == ["physio", CANARY]
    assert (
        get_keyterm_texts(config.keyterms)
        == get_keyterm_texts(echo.config.keyterms)
        == ["both", CANARY, "Zorvatrel"]
    )
    assert (config.keyterms[0].boost, config.keyterms[2].spoken_forms) == (1, ("zorbatrel",))
    assert (config.commands[0].id, config.correctors.prompt) == ("sign", CANARY)


@pytest.mark.parametrize("caller", ["key", "token"])
def test_echo_omits_profile_contents_without_profiles_scope(
    server, admin_client, scripted_pipeline, caller
):
    key = (
        server.create_key("transcribe,read")
        if caller == "key"
        else admin_client.access.token("dictation").token
    )
    with server.endpoint.open_websocket("/transcribe", key) as socket:
        socket.send(json.dumps({"config": {"profile": "ward", "keyterms": [{"text": "mine"}]}}))
        echo = socket.recv(60)
        socket.send(json.dumps({"end": {}}))
        socket.recv(60)
    config = json.loads(echo)["config"]
    assert (config["language"], config["formatting"]["dates"]) == ("en-GB", "DATES_ISO")
    assert "mine" in echo
    assert CANARY not in echo
    assert "sign the note" not in echo
    assert CANARY in get_keyterm_texts(scripted_pipeline.calls[0][0].keyterms)


def test_stored_interaction_omits_profile_contents(server, admin_client, scripted_pipeline):
    client = server.create_client("transcribe,read")
    started, *_ = client.converse(Start(config=CONVERSATION_CONFIG), [ONE_SECOND])
    assert CANARY not in f"{started}{client.interactions.get(started.started.id)}"
    assert started.started.config.language == "en-GB"
    [(config, _)] = scripted_pipeline.calls
    assert (CANARY in get_keyterm_texts(config.keyterms), config.commands) == (True, ())
    assert config.formatting.punctuation is Punctuation.AUTOMATIC
    assert CANARY in str(
        next(iter(admin_client.converse(Start(config=CONVERSATION_CONFIG), [ONE_SECOND])))
    )


def test_keyterm_update_keeps_profile_keyterms(admin_client, scripted_pipeline):
    with admin_client.stream(
        build_raw_config(profile="ward", keyterms=[Keyterm(text="old")])
    ) as stream:
        stream.set_keyterms([Keyterm(text="new")])
        stream.end()
        list(stream)
    [update] = [item for item in scripted_pipeline.calls[0][1] if isinstance(item, KeytermsUpdate)]
    assert get_keyterm_texts(update.keyterms) == ["new", CANARY, "Both"]


def test_profile_commands_are_skipped_for_unsupported_language(admin_client, scripted_pipeline):
    list(admin_client.stream(build_raw_config(profile="ward", language="auto"), [ONE_SECOND]))
    assert scripted_pipeline.calls[0][0].commands == ()


@pytest.mark.parametrize(("tenant", "name"), [("clinic", "other"), ("other", "ward")])
def test_unknown_or_cross_tenant_profile_is_not_found(server, scripted_pipeline, tenant, name):
    client, config = server.create_client(tenant=tenant), ConversationConfig(profile=name)
    for call in (
        lambda: list(client.stream(build_raw_config(profile=name), [ONE_SECOND])),
        lambda: list(client.converse(Start(config=config), [ONE_SECOND])),
        lambda: client.interactions.submit(AUDIO_DIRECTORY / "no.flac", config),
        lambda: client.format("text", profile=name),
    ):
        with pytest.raises(NotFoundError, match="no profile"):
            call()
    with server.endpoint.open_http_client(server.create_key(tenant=tenant)) as http_client:
        for data in ({"model": f"stapes:{name}"}, {"model": "stapes-dictation", "profile": name}):
            response = http_client.post(
                "/v1/audio/transcriptions", data=data, files={"file": b"audio"}
            )
            assert response.status_code == 404
    assert not scripted_pipeline.calls


@pytest.mark.parametrize("model_name", ["stapes:ward", "stapes-dictation:ward"])
def test_openai_model_name_selects_profile(server, scripted_pipeline, model_name):
    with server.endpoint.open_http_client(server.create_key("transcribe")) as http_client:
        form = {"data": {"model": model_name}, "files": {"file": b"audio"}}
        assert http_client.post("/v1/audio/transcriptions", **form).is_success
    [(config, _)] = scripted_pipeline.calls
    assert (CANARY in get_keyterm_texts(config.keyterms), config.conversation) == (
        True,
        model_name == "stapes:ward",
    )


def change_profile(admin_client, ward_profile, change_type):
    if change_type == "deleted":
        admin_client.profiles.delete("ward")
    else:
        edited = ProfileSettings(language="de", keyterms=[{"text": "Neu"}])
        admin_client.profiles.save("ward", edited, ward_profile.etag)


def assert_stream_continued(config, events, change_type):
    assert (config.language, config.formatting.dates) == ("en-GB", Dates.ISO)
    assert get_keyterm_texts(config.keyterms) == (["Neu"] if change_type == "edited" else [])
    assert len(get_skip_messages(events)) == (change_type == "deleted")


@pytest.mark.parametrize("change_type", ["edited", "deleted"])
def test_conversation_resumes_after_profile_edit_or_delete(
    admin_client, ward_profile, scripted_pipeline, change_type
):
    start = Start(config=CONVERSATION_CONFIG, idempotency_key="visit")
    with admin_client.converse(start) as first:
        first.push(ONE_SECOND)
        first.flush()
        next(response for response in first if response.HasField("flushed"))
    change_profile(admin_client, ward_profile, change_type)
    with admin_client.converse(start) as retried:
        assert next(iter(retried)).started.id == first.interaction_id
    resume = Resume(interaction_id=first.interaction_id, audio_offset=len(ONE_SECOND))
    transcript = transcript_of(admin_client.converse(resume, [ONE_SECOND]))
    assert b"".join(admin_client.interactions.audio(first.interaction_id)) == ONE_SECOND * 2
    assert transcript.duration.seconds == 2
    assert_stream_continued(scripted_pipeline.calls[-1][0], transcript.events, change_type)


@pytest.mark.parametrize("change_type", ["edited", "deleted"])
def test_dictation_replays_after_profile_edit_or_delete(
    server, admin_client, ward_profile, scripted_pipeline, change_type
):
    with server.create_client("transcribe").stream(build_raw_config(profile="ward")) as stream:
        assert next(iter(stream)).HasField("config")
        change_profile(admin_client, ward_profile, change_type)
        scripted_pipeline.injected_error = UnavailableError("the replica is lost")
        stream.push(ONE_SECOND)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(transcript_of, stream)
            assert wait_until(lambda: len(scripted_pipeline.calls) > 1, 60)
            scripted_pipeline.injected_error = None
            stream.end()
            transcript = future.result()
    assert transcript.duration.seconds == 1
    assert_stream_continued(scripted_pipeline.calls[-1][0], transcript.events, change_type)


@pytest.mark.parametrize("change_type", ["edited", "deleted"])
async def test_queued_job_runs_after_profile_edit_or_delete(
    server, admin_client, ward_profile, scripted_pipeline, change_type
):
    job = admin_client.interactions.submit(
        AUDIO_DIRECTORY / "no.flac", ConversationConfig(profile="ward")
    )
    change_profile(admin_client, ward_profile, change_type)
    async with run_worker(
        server.store, partial(transcribe_recording, scripted_pipeline.create_backend())
    ):
        transcript = await asyncio.to_thread(admin_client.interactions.wait, job.id)
    assert_stream_continued(scripted_pipeline.calls[-1][0], transcript.events, change_type)
