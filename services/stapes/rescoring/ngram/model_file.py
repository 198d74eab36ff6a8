"""Reads and writes the n-gram model file, a NumPy archive specified in docs/reference/api.md.

Every release must read every earlier version. A change to the layout or the tokenization
requires a new `FORMAT_VERSION`, and the readers of earlier versions must be retained.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from stapes.errors import ModelError
from stapes.rescoring.ngram.archive import parse_archive
from stapes.rescoring.ngram.model import NgramModel, NgramTable
from stapes.rescoring.ngram.validation import MAX_WORDS, is_valid_model

FORMAT_NAME = "stapes-ngram"
FORMAT_VERSION = 1
MAX_HEADER_BYTES = 1000
_TABLE_ARRAYS = ("keys", "shares", "leftovers")


@contextmanager
def create_model_file(path: Path) -> Iterator[IO[bytes]]:
    """Yields a temporary file with mode 0600, which atomically replaces `path` on success.

    Raises ModelError if writing fails, or if `path` exists and is not a language model.
    """
    if path.exists() and not _is_model_file(path):
        raise ModelError(f"{path} exists and is not a language model; use another path")
    try:
        descriptor, temporary = tempfile.mkstemp(".partial", f".{path.name}.", path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None


def write_model(model: NgramModel, file: IO[bytes]) -> None:
    header = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "language": model.language,
        "order": len(model.tables),
        "weight": model.weight,
    }
    arrays: dict[str, Any] = {
        f"{name}_{order}": getattr(table, name)
        for order, table in enumerate(model.tables, start=1)
        for name in _TABLE_ARRAYS
    }
    for name, text in (("header", json.dumps(header)), ("words", "\n".join(model.words))):
        arrays[name] = np.frombuffer(text.encode(), np.uint8)
    np.savez(file, counts=model.counts, **arrays)


def read_model(path: Path) -> NgramModel:
    return parse_model(_read_file(path), str(path))


def parse_model(content: bytes, source: str) -> NgramModel:
    """Returns the model in `content`. Raises ModelError, naming `source`, if it is invalid."""
    with _open_archive(content, source) as (header, arrays):
        if header["version"] > FORMAT_VERSION:
            raise ModelError(f"{source} was built by a later release of Stapes; upgrade to use it")
        tables = [
            NgramTable(*(arrays[f"{name}_{order}"] for name in _TABLE_ARRAYS))
            for order in range(1, header["order"] + 1)
        ]
        words = arrays["words"].tobytes().decode().split("\n", MAX_WORDS)
        model = NgramModel(header["language"], words, arrays["counts"], tables, header["weight"])
        if not is_valid_model(model):
            raise ValueError
        return model


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the language model {path}: {error.strerror}") from None


@contextmanager
def _open_archive(content: bytes, source: str) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yields (header, arrays) of the archive `content`. Raises ModelError if it is corrupt."""
    try:
        arrays = parse_archive(content)
        header = json.loads(arrays["header"][:MAX_HEADER_BYTES].tobytes())
        if header["format"] != FORMAT_NAME:
            raise ValueError
        yield header, arrays
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ModelError(f"{source} is corrupt or not from `stapes adapt lm`") from None


def _is_model_file(path: Path) -> bool:
    try:
        with _open_archive(_read_file(path), str(path)):
            return True
    except ModelError:
        return False
