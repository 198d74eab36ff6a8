"""Reads a data directory that release 0.1.0 wrote, and expects the values that 0.1.0 read back."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from stapes.client import Client, Resume, transcript_of
from stapes.diarizer.embeddings import SpeakerEmbeddings
from stapes.models.acoustic.adaptation_file import decode_adaptation
from stapes.rescoring.ngram.model import MISSING_ID
from stapes.rescoring.ngram.model_file import parse_model
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.v1.access_pb2 import AuditRecord, GetCallerResponse, ListAuditRecordsRequest
from stapes.v1.interaction_pb2 import Interaction
from stapes.v1.profile_pb2 import Profile
from stapes.v1.transcript_pb2 import Transcript
from tests.gateway.auth.servers import run_server
from tests.support.conversation import BYTES_PER_SECOND, FakePipeline

RELEASE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "release_0_1_0"
EXPECTED = json.loads((RELEASE_DIRECTORY / "expected.json").read_bytes())
TENANT = "clinic"
PROFILE_NAME = "cardiology"
ADMIN_KEY, OWNER_KEY = EXPECTED["callers"]  # the second key created the live conversation
LIVE_ID = EXPECTED["interactions"]["live"]["id"]
BACKGROUND_PROBABILITY = 1e-4  # of every word, when 0.1.0 computed `ngram_log_probs`


@pytest.fixture
def released_store(tmp_path):
    """Yields a store on a copy of the data directory that release 0.1.0 wrote."""
    # No worker runs, so no retention sweep makes the result depend on the date.
    data_directory = shutil.copytree(RELEASE_DIRECTORY / "data", tmp_path / "data")
    with Store(StoreSettings(data_dir=data_directory)) as store:
        yield store


@pytest.fixture
def grpc_address(serve, released_store):
    backend, keys_file = FakePipeline().create_backend(), RELEASE_DIRECTORY / "keys"
    with run_server(serve.loop, backend, released_store, keys_file=keys_file) as endpoint:
        yield endpoint.grpc_address


@pytest.fixture
def admin_client(grpc_address):
    with Client(grpc_address, ADMIN_KEY) as client:
        yield client


@pytest.fixture
def profile_models(released_store):
    return released_store.profiles.load_profile(TENANT, PROFILE_NAME).models


def test_keys_authenticate_same_principals(grpc_address):
    for key, expected in EXPECTED["callers"].items():
        with Client(grpc_address, key) as client:
            assert client.access.caller() == ParseDict(expected, GetCallerResponse())


@pytest.mark.parametrize("interaction_type", ["batch", "live"])
def test_interaction_transcript_and_audio_are_unchanged(admin_client, interaction_type):
    interactions = admin_client.interactions
    expected = ParseDict(EXPECTED["interactions"][interaction_type], Interaction())
    expected_transcript = ParseDict(EXPECTED["transcripts"][interaction_type], Transcript())
    assert interactions.get(expected.id) == expected
    assert [match.id for match in interactions.list(patient_id=expected.patient_id)] == [
        expected.id
    ]
    assert interactions.transcript(expected.id) == expected_transcript
    audio = b"".join(interactions.audio(expected.id))
    assert hashlib.sha256(audio).hexdigest() == EXPECTED["audio_sha256"][interaction_type]


def test_speaker_embeddings_are_unchanged(released_store):
    checkpoints = released_store.attach_writer(TENANT, LIVE_ID).read_checkpoints()
    for checkpoint, expected in zip(checkpoints, EXPECTED["speaker_embeddings"], strict=True):
        phrases = SpeakerEmbeddings.from_bytes(checkpoint).phrases.tolist()
        decoded = [(*fields, bytes(embedding).hex()) for *fields, embedding in phrases]
        assert decoded == [tuple(phrase.values()) for phrase in expected]


def test_owner_resumes_interrupted_conversation(grpc_address):
    stored = ParseDict(EXPECTED["transcripts"]["live"], Transcript())
    audio_bytes = int(EXPECTED["interactions"]["live"]["audioBytes"])
    resume = Resume(interaction_id=LIVE_ID, audio_offset=audio_bytes)
    with Client(grpc_address, OWNER_KEY) as client:
        transcript = transcript_of(client.converse(resume, [bytes(BYTES_PER_SECOND)]))
    *replayed, new_segment = transcript.segments
    assert replayed == list(stored.segments)
    assert new_segment.id == stored.segments[-1].id + 1


def test_audit_records_are_unchanged(released_store):
    records = released_store.audit.list_records(TENANT, ListAuditRecordsRequest()).records
    assert records == [ParseDict(fields, AuditRecord()) for fields in EXPECTED["audit_records"]]


def test_profile_is_unchanged(admin_client):
    assert admin_client.profiles.get(PROFILE_NAME) == ParseDict(EXPECTED["profile"], Profile())


def test_ngram_model_scores_are_unchanged(profile_models):
    model = parse_model(profile_models.language_model.data, PROFILE_NAME)
    for text, expected in EXPECTED["ngram_log_probs"].items():
        word_ids = np.array([model.word_ids.get(word, MISSING_ID) for word in text.split()])
        background = np.full(len(word_ids), BACKGROUND_PROBABILITY)
        assert model.compute_log_probs(word_ids, background).tolist() == pytest.approx(expected)


def test_adaptation_weights_are_unchanged(profile_models):
    adaptation = decode_adaptation(profile_models.adaptation.data)
    assert EXPECTED["adaptation"] == {
        "model": adaptation.model,
        "shape": list(adaptation.weights.shape),
        "weights_sha256": hashlib.sha256(adaptation.weights.astype("<f4").tobytes()).hexdigest(),
    }
