import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import numpy as np
import pytest

from stapes.core.transcript import Word
from stapes.diarizer.clustering import normalize_embeddings
from stapes.diarizer.embeddings import SpeakerEmbeddings
from stapes.diarizer.phrase_embedding import embed_utterance
from stapes.errors import InvalidInputError, ModelError
from stapes.models.loader import load_speaker_encoder
from stapes.models.speaker.encoder import CACHE_DIRECTORY_NAME
from stapes.runtime.settings import Settings


def test_embeddings_are_identical_across_threads(speaker_encoder, utterances, embeddings):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda u: embed_utterance(speaker_encoder, *u).to_bytes(), utterances)
        assert list(results) == [expected.to_bytes() for expected in embeddings]


def test_embedding_is_invariant_to_gain(speaker_encoder, utterances, embeddings):
    audio, start, words = utterances[0]
    quiet = embed_utterance(speaker_encoder, audio / 50, start, words)
    assert np.allclose(
        normalize_embeddings(quiet.phrases), normalize_embeddings(embeddings[0].phrases), atol=0.005
    )


@pytest.mark.parametrize(
    ("sample_count", "spans"),
    [
        (0, []),
        (0, [(0, 0)]),
        (16_000, [(1_000, 1_000), (1_000, 9_000)]),
        (16_000, [(-9_000, -5_000), (15_000, 20_000), (30_000, 31_000)]),
        (320_000, [(0, 320_000)]),
    ],
)
def test_phrases_cover_all_words_with_silence_or_invalid_times(
    speaker_encoder, sample_count, spans
):
    words = [Word("No.", start, end) for start, end in spans]
    phrases = embed_utterance(speaker_encoder, np.zeros(sample_count, np.float32), 0, words).phrases
    assert phrases["words"].sum() == len(words)
    assert np.isfinite(normalize_embeddings(phrases)).all()


@pytest.mark.parametrize(
    "corrupt_data", [lambda b: b"", lambda b: b[:-1], lambda b: b"\xff" + b[1:]]
)
def test_corrupt_embeddings_are_rejected(embeddings, corrupt_data):
    with pytest.raises(InvalidInputError, match="corrupt, or from another version"):
        SpeakerEmbeddings.from_bytes(corrupt_data(embeddings[0].to_bytes()))


def test_wheel_checksum_mismatch_is_rejected(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "Resemblyzer-0.1.4-py3-none-any.whl", "w") as wheel:
        wheel.writestr("resemblyzer/pretrained.pt", bytes(6_000_000))
        metadata = "Metadata-Version: 2.1\nName: Resemblyzer\nVersion: 0.1.4\n"
        wheel.writestr("Resemblyzer-0.1.4.dist-info/METADATA", metadata)
        wheel.writestr("Resemblyzer-0.1.4.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(ModelError, match="cannot fetch the speaker encoder"):
        load_speaker_encoder(Settings(cache_dir=tmp_path))
    assert not (tmp_path / "models" / CACHE_DIRECTORY_NAME).exists()


def test_corrupt_cache_error_names_directory(tmp_path):
    (tmp_path / "models" / CACHE_DIRECTORY_NAME).mkdir(parents=True)
    with pytest.raises(ModelError, match=f"delete .*{CACHE_DIRECTORY_NAME}"):
        load_speaker_encoder(Settings(cache_dir=tmp_path))


def test_speaker_modules_do_not_import_torch():
    names = "diarizer.speaker_tracker", "models.speaker.encoder", "models.speaker.weights"
    modules = ", ".join(f"stapes.{name}" for name in names)
    program = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
