"""Tests of German, French, Portuguese and Norwegian, with the real models and a real server."""

import asyncio
from functools import partial

import pytest

from stapes.app.pipeline import Pipeline
from stapes.client import Client, ConversationConfig, InvalidInputError, Keyterm, transcript_of
from stapes.core.formatting_options import FormattingOptions, Punctuation
from stapes.core.stream_config import StreamConfig
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.models.routing import PARAKEET_MODEL, WHISPER_MODEL, resolve_model_name
from stapes.runtime.settings import Settings, load_settings
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.v1.transcript_pb2 import Event
from tests.store.factories import run_worker
from tests.support.audio import AUDIO_DIRECTORY, build_raw_config, build_speech, encode_pcm
from tests.support.conversation import build_raw_start

DICTATION_TEXTS = {
    "de-AT": "Kein Fieber, kein Husten. Wir geben Clopidogrel 75 mg.",
    "fr": "Antécédent de cholécystectomie. Nous débutons le bisoprolol 2,5 mg par jour.",
    "pt_br": "Queixa de halitose. O paciente não tem tosse.",
}
CONVERSATION_TEXTS = {
    "de": "Ich habe seit gestern starke Schmerzen im linken Arm.",
    "fr": "Je dors très mal depuis la semaine dernière.",
    "pt": "O paciente não tem febre nem tosse desde a semana passada.",
}


def load_padded_pcm(recording_name):
    return encode_pcm(build_speech(0.3, f"languages/{recording_name}", 0.3))


def get_languages(transcript):
    return {segment.language for segment in transcript.segments}


@pytest.fixture(scope="module")
def whisper_client(serve, settings):
    """Yields a client of a server that transcribes with `settings.detection_model` (Whisper)."""
    model_by_language = {"*": settings.detection_model}
    update = {
        "model_by_language": model_by_language,
        "conversation_model_by_language": model_by_language,
    }
    backend = Pipeline(settings.model_copy(update=update)).create_backend()
    with (
        Store(StoreSettings()) as store,
        serve(backend, store) as address,
        Client(address) as client,
    ):
        yield client


@pytest.mark.parametrize(("tag", "text"), DICTATION_TEXTS.items())
def test_dictation_has_medical_terms_and_spoken_punctuation(client, tag, text):
    transcript = client.dictate(load_padded_pcm(f"{tag[:2]}_note"), build_raw_config(language=tag))
    assert (transcript.text, get_languages(transcript)) == (text, {tag[:2]})


def test_dictation_omits_unspoken_punctuation(client):
    assert (
        client.dictate(load_padded_pcm("de_talk"), build_raw_config(language="de")).text
        == CONVERSATION_TEXTS["de"][:-1]
    )


def test_keyterm_spelling_is_preserved(client):
    config = build_raw_config(language="de", keyterms=[Keyterm(text="CLOPIDOGREL")])
    assert "CLOPIDOGREL 75 mg" in client.dictate(load_padded_pcm("de_note"), config).text


@pytest.mark.parametrize(
    ("requested_language", "code"), [("de", "de"), ("pt", "pt"), ("auto", "fr")]
)
def test_conversation_has_model_punctuation_and_language_code(client, requested_language, code):
    with client.converse(
        build_raw_start(language=requested_language), [load_padded_pcm(f"{code}_talk")]
    ) as stream:
        transcript = transcript_of(stream)
    assert (transcript.text, get_languages(transcript)) == (CONVERSATION_TEXTS[code], {code})


def test_auto_formats_dictation_in_detected_language(client):
    transcript = client.dictate(load_padded_pcm("de_note"), build_raw_config(language="auto"))
    assert (transcript.text, get_languages(transcript)) == (DICTATION_TEXTS["de-AT"], {"de"})


async def test_batch_job_uses_requested_language(client, pipeline):
    file = AUDIO_DIRECTORY / "languages/fr_talk.flac"
    job = client.interactions.submit(file, ConversationConfig(language="fr"))
    with Store(StoreSettings()) as store:
        async with run_worker(store, partial(transcribe_recording, pipeline.create_backend())):
            transcript = await asyncio.to_thread(client.interactions.wait, job.id)
    assert (transcript.text, get_languages(transcript)) == (CONVERSATION_TEXTS["fr"], {"fr"})


def test_norwegian_is_transcribed_by_whisper(whisper_client):
    transcript = whisper_client.dictate(load_padded_pcm("nb_note"), build_raw_config(language="no"))
    assert transcript.text.startswith("Vi starter med ")
    assert get_languages(transcript) == {"nb"}


@pytest.mark.parametrize("requested_language", ["es", "auto"])
def test_unsupported_language_skips_formatting_with_event(whisper_client, requested_language):
    transcript = whisper_client.dictate(
        load_padded_pcm("es_talk"), build_raw_config(language=requested_language)
    )
    assert "dolor de cabeza" in transcript.text
    assert get_languages(transcript) == {"es"}
    assert [event.type for event in transcript.events].count(Event.TYPE_FORMATTING_SKIPPED) == 1


def test_unknown_language_is_rejected(client):
    with pytest.raises(InvalidInputError, match="language"):
        client.dictate(load_padded_pcm("de_talk"), build_raw_config(language="xx"))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (StreamConfig("en-GB"), "english"),
        (StreamConfig("en", conversation=True), PARAKEET_MODEL),
        (StreamConfig("en", formatting=FormattingOptions(Punctuation.AUTOMATIC)), PARAKEET_MODEL),
        (StreamConfig("de-CH"), "/models/german"),
        (StreamConfig("de", conversation=True), PARAKEET_MODEL),
        (StreamConfig("pt"), PARAKEET_MODEL),
        (StreamConfig("nb"), WHISPER_MODEL),
        (StreamConfig("nb", conversation=True), "norwegian"),
        (StreamConfig("ja"), WHISPER_MODEL),
        (StreamConfig("auto"), "openai/whisper-base"),
    ],
)
def test_model_is_routed_by_language_and_mode(monkeypatch, config, expected):
    monkeypatch.setenv("STAPES_MODEL_BY_LANGUAGE", "DE = /models/german")
    monkeypatch.setenv("STAPES_CONVERSATION_MODEL_BY_LANGUAGE", "fr=french,no=norwegian")
    assert resolve_model_name(config, Settings(model="english")) == expected


def test_model_mapping_without_language_is_rejected(monkeypatch):
    monkeypatch.setenv("STAPES_MODEL_BY_LANGUAGE", "/models/german")
    with pytest.raises(InvalidInputError, match=r"STAPES_MODEL_BY_LANGUAGE.*LANGUAGE=MODEL"):
        load_settings()
