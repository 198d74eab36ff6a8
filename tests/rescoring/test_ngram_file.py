import pickle
from pathlib import Path

import numpy as np
import pytest

from stapes.errors import ModelError
from stapes.rescoring.ngram.model_file import create_model_file, read_model, write_model


@pytest.fixture
def model_path(site_model, tmp_path):
    with create_model_file(tmp_path / "site.lm") as file:
        write_model(site_model, file)
    return tmp_path / "site.lm"


def test_saved_model_has_mode_0600_and_same_scores(site_model, model_path):
    assert model_path.stat().st_mode & 0o777 == 0o600
    ids = np.array([site_model.word_ids[word] for word in ("she", "has", "a", "cough")])
    scores = [
        m.compute_log_probs(ids, np.full(4, 1e-4)) for m in (site_model, read_model(model_path))
    ]
    assert np.array_equal(*scores)


def test_version_1_file_is_readable():
    model = read_model(Path(__file__).with_name("version_1.lm"))
    ids = np.array([model.word_ids[word] for word in ("he", "has", "a", "cough")])
    assert (model.language, model.weight, len(model.tables)) == ("en", 0.5, 5)
    assert model.compute_log_probs(ids, np.full(4, 1e-4)) == pytest.approx(
        [-4.1244, -0.6771, -0.4668, -0.8244], abs=1e-3
    )


def test_failed_write_keeps_old_file_and_removes_temporary_file(model_path):
    old = model_path.read_bytes()
    with pytest.raises(ModelError, match="No space"), create_model_file(model_path) as file:
        file.write(b"half")
        raise OSError(28, "No space left")
    assert model_path.read_bytes() == old
    assert list(model_path.parent.iterdir()) == [model_path]


@pytest.mark.parametrize(
    "corrupt_data",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"cough", b"couch"),
        lambda data: pickle.dumps({}),
    ],
)
def test_corrupt_file_error_includes_path(model_path, corrupt_data):
    model_path.write_bytes(corrupt_data(model_path.read_bytes()))
    with pytest.raises(ModelError, match=r"site\.lm is corrupt"):
        read_model(model_path)


def test_newer_version_is_rejected(model_path, monkeypatch):
    monkeypatch.setattr("stapes.rescoring.ngram.model_file.FORMAT_VERSION", 0)
    with pytest.raises(ModelError, match="later release"):
        read_model(model_path)
