"""Profiles with the real model, in one process and across the mesh."""

from dataclasses import replace

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy import signal

from stapes.audio.container import decode_container
from stapes.client import DictationConfig, InvalidInputError
from stapes.core.attachments import create_attachment
from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationResult
from stapes.core.stream_config import ProfileModels
from stapes.evaluation import read_manifest
from stapes.mesh import wire
from stapes.recognizer import profile_models
from tests.mesh.cluster import count_crashes, match_nth_final
from tests.mesh.conftest import cluster  # noqa: F401
from tests.mesh.streams import DICTATION_CONFIG, build_pcm_chunks, filter_finals, run_pipeline
from tests.support.audio import (
    AUDIO_DIRECTORY,
    build_silent_flac,
    build_speech,
    encode_audio,
    load_recording,
)
from tests.support.site_notes import NOTES

STARTED_RECORDING, STOPPED_RECORDING = (
    AUDIO_DIRECTORY / f"{stem}.flac" for stem in ("started", "stopped")
)
NOTES_WITH_DRUG = [*NOTES, *["We will stop the zorvatrel before surgery."] * 20]


@pytest.fixture
def profile_name(client):
    client.profiles.save("ward")
    yield "ward"
    client.profiles.delete("ward")


def test_learned_term_corrects_another_sentence(client, profile_name):
    def dictate_file(audio_path):
        return client.dictate(audio_path, DictationConfig(profile=profile_name)).text

    unrelated_files = [AUDIO_DIRECTORY / f"{stem}.flac" for stem in ("dose", "hydroxyzine")]
    expected_texts = list(map(dictate_file, unrelated_files))
    assert "zorvatrel" not in dictate_file(STOPPED_RECORDING).lower()
    client.profiles.teach(
        profile_name, [(dictate_file(STARTED_RECORDING), "She was started on Zorvatrel last week")]
    )
    assert dictate_file(STOPPED_RECORDING) == "We will stop the Zorvatrel before surgery"
    assert list(map(dictate_file, unrelated_files)) == expected_texts


def test_profile_ngram_model_applies_only_to_its_requests(client, profile_name, build_model_file):
    client.profiles.upload_language_model(profile_name, build_model_file(NOTES_WITH_DRUG))
    assert (
        "zorvatrel" in client.dictate(STOPPED_RECORDING, DictationConfig(profile=profile_name)).text
    )
    assert "zorvatrel" not in client.dictate(STOPPED_RECORDING).text


async def test_model_is_sent_and_parsed_once_per_replica_and_survives_failover(
    cluster,  # noqa: F811
    build_model_file,
    monkeypatch,
):
    def record_results(module, function_name, record_result):
        function = getattr(module, function_name)
        monkeypatch.setattr(
            module, function_name, lambda *args: record_result(result := function(*args)) or result
        )

    file, has_file_data, parsed_models = (
        create_attachment(build_model_file([*NOTES_WITH_DRUG, "Unseen."])),
        [],
        [],
    )
    record_results(wire, "pack_config", lambda item: has_file_data.append(file.data in item.fields))
    record_results(profile_models, "parse_model", parsed_models.append)
    config = replace(DICTATION_CONFIG, profile_models=ProfileModels(file))
    sentence = np.concatenate(
        [*decode_container(iter([STOPPED_RECORDING.read_bytes()])), build_speech(2.0)]
    )
    recognizers = await cluster.start_replica_pair("recognizer", match_nth_final(3))
    gateway = await cluster.start_gateway(
        recognizer=recognizers[:1], formatter=[await cluster.start_replica("formatter")]
    )
    for _ in range(2):
        [final] = filter_finals(await run_pipeline(gateway, config, build_pcm_chunks(sentence)))
        assert "zorvatrel" in final.text
    assert (sum(has_file_data), len(parsed_models)) == (1, 1)
    recognizers[0].should_crash = recognizers[1].should_crash = match_nth_final(2)
    gateway = await cluster.start_gateway(recognizer=recognizers)
    segments = filter_finals(
        await run_pipeline(gateway, config, build_pcm_chunks(np.tile(sentence, 2)))
    )
    assert ["zorvatrel" in final.text for final in segments] == [True, True]
    assert (sum(has_file_data), count_crashes(recognizers)) == (2, 1)


async def test_adaptation_runs_on_recognizer_and_propagates_errors(cluster):  # noqa: F811
    async def run_adaptation(request):
        [(audio, text)] = request.clips
        if text == "worse":
            raise InvalidInputError("the error count increased")
        return AdaptationResult(audio.tobytes(), 1, 2, 3, 4)

    replica = await cluster.start_replica("recognizer")
    replica.servicer.run_adaptation = run_adaptation
    backend = (await cluster.start_gateway(recognizer=[replica])).create_backend()
    audio = load_recording("no")
    assert await backend.run_adaptation(
        AdaptationRequest("en", ((audio, "no"),))
    ) == AdaptationResult(audio.tobytes(), 1, 2, 3, 4)
    with pytest.raises(InvalidInputError, match="the error count increased"):
        await backend.run_adaptation(AdaptationRequest("en", ((audio, "worse"),)))


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        ([], "no clips"),
        ([(b"not audio", "text")], "clip 1"),
        ([(STARTED_RECORDING, "text"), (STOPPED_RECORDING, " ")], "clip 2: text is empty"),
        ([(build_silent_flac(5, declare_length=False), "text")], "too long"),
        ([(STARTED_RECORDING, "She was started on Zorvatrel last week")], "30 s"),
    ],
    ids=["none", "corrupt", "no text", "long", "short"],
)
def test_invalid_clips_leave_profile_unchanged(client, profile_name, clips, message):
    with pytest.raises(InvalidInputError, match=message):
        client.profiles.adapt(profile_name, clips)
    assert not client.profiles.get(profile_name).HasField("adaptation")


@pytest.mark.servers  # needs no server, but trains the real model
def test_adaptation_is_stored_and_applied_without_storing_audio(client, profile_name):
    def apply_lowpass_filter(audio, seed):
        filtered = signal.sosfilt(signal.butter(4, 450, fs=16_000, output="sos"), audio)
        noise = np.random.default_rng(seed).normal(0, filtered.std() / 20, len(filtered))
        return encode_audio((filtered + noise).astype("f4"), "flac", "flac")

    def count_errors(requested_profile):
        hypothesis = client.dictate(
            apply_lowpass_filter(build_speech(*stems), 1),
            DictationConfig(profile=requested_profile),
        ).text
        return Levenshtein.distance(hypothesis.lower().split(), text.lower().split())

    stems = ["dose", "question", "sentence", "hydroxyzine"]
    texts = {
        clip.audio.stem: clip.text for clip in read_manifest(AUDIO_DIRECTORY / "manifest.jsonl")
    }
    text, interaction_count = (
        " ".join(texts[stem] for stem in stems),
        len(list(client.interactions.list())),
    )
    adaptation = client.profiles.adapt(
        profile_name, [(apply_lowpass_filter(build_speech(*stems * 3), 0), f"{text} " * 3)]
    )
    assert adaptation.errors_after < adaptation.errors_before
    assert client.profiles.get(profile_name).adaptation == adaptation
    assert count_errors(profile_name) < count_errors("")
    assert len(list(client.interactions.list())) == interaction_count
