"""Tests that an uploaded n-gram model is either rejected or safe to score with."""

import io
import json
import random
import zipfile

import numpy as np
import pytest

from stapes.errors import ModelError
from stapes.rescoring.ngram.model_file import parse_model


def rewrite_archive(archive_bytes, save_archive=np.savez, **changes):
    with np.load(io.BytesIO(archive_bytes)) as archive:
        arrays = {name: changes.get(name, lambda array: array)(archive[name]) for name in archive}
    save_archive(file := io.BytesIO(), **arrays)
    return file.getvalue()


def build_header_change(**fields):
    def update_header(array):
        return np.frombuffer(json.dumps(json.loads(array.tobytes()) | fields).encode(), np.uint8)

    return {"header": update_header}


@pytest.mark.parametrize(
    "changes",
    [
        {"save_archive": np.savez_compressed},
        {"counts": lambda array: array.astype(object)},
        {"counts": lambda array: array[1:]},
        {"keys_2": lambda array: array[::-1]},
        {"keys_2": lambda array: array + 10**12},
        {"keys_1": lambda array: array.astype(np.float32)},
        {"shares_2": lambda array: array * np.nan},
        {"shares_3": lambda array: array[:1]},
        {"leftovers_2": lambda array: array[:-1]},
        {"leftovers_1": lambda array: -array},
        {"words": lambda array: np.full_like(array, 255)},
        {"header": lambda _: np.frombuffer(b"[" * 10**5, np.uint8)},
        build_header_change(order=10**12),
        build_header_change(order=0),
        build_header_change(weight=1e9),
        build_header_change(weight=float("nan")),
        build_header_change(weight="1"),
        build_header_change(language=["en"]),
        build_header_change(version=None),
    ],
)
def test_valid_archive_with_invalid_model_is_rejected(build_model_file, changes):
    assert parse_model(rewrite_archive(build_model_file()), "the file").language == "en"
    with pytest.raises(ModelError, match="corrupt"):
        parse_model(rewrite_archive(build_model_file(), **changes), "the file")


def test_declared_array_size_cannot_exceed_its_data():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("x.npy", "w") as entry:
        array_header = {"descr": "<i8", "fortran_order": False, "shape": (10**11,)}
        np.lib.format.write_array_header_1_0(entry, array_header)
    with pytest.raises(ModelError):
        parse_model(file.getvalue(), "the file")


def test_corrupted_file_is_rejected_or_parses_to_original_model(build_model_file):
    original, rng = build_model_file(), random.Random(0)
    expected = parse_model(original, "the file")
    for _ in range(2000):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):  # biased to the ZIP directory at the end
            data[-1 - int(len(data) * rng.random() ** 2)] = rng.randrange(256)
        try:
            model = parse_model(bytes(data), "the file")
        except ModelError:
            continue
        assert model.words == expected.words
        assert np.array_equal(model.tables[-1].shares, expected.tables[-1].shares)
