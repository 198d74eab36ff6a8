"""Writes files that contain patient speech, with owner-only access and without overwriting."""

import io
import json
import os
import wave
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import InvalidInputError
from stapes.training.recordings import AlignedClip


def validate_output_path(path: Path, is_directory: bool) -> None:
    """Raises InvalidInputError unless `path` is writable, and is new or an empty directory."""
    with _wrap_write_errors(path):
        is_empty_directory = is_directory and path.is_dir() and not any(path.iterdir())
        if os.path.lexists(path) and not is_empty_directory:
            raise InvalidInputError(f"{path} exists and would be overwritten; choose another name")
        ancestor = next(parent for parent in (path, *path.absolute().parents) if parent.exists())
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
            raise InvalidInputError(f"cannot write {path}: {ancestor} is not a writable directory")


def write_private_file(path: Path, content: bytes) -> None:
    with _wrap_write_errors(path):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        try:
            with file:
                file.write(content)
        except BaseException:
            path.unlink()
            raise


def write_clips(directory: Path, clips: Sequence[AlignedClip], language: str) -> None:
    """Writes `clips` to `directory` as WAV files. Writes the manifest last, to mark completion."""
    rows = []
    for number, clip in enumerate(clips, start=1):
        name = f"{number:05}.wav"
        write_private_file(directory / name, _encode_wav(clip.audio))
        row = {
            "audio": name,
            "language": language,
            "text": clip.text,
            "spoken": clip.spoken_text,
            "start": round(clip.start / SAMPLE_RATE, 2),
            "end": round((clip.start + len(clip.audio)) / SAMPLE_RATE, 2),
        }
        rows.append(json.dumps(row, ensure_ascii=False) + "\n")
    write_private_file(directory / "manifest.jsonl", "".join(rows).encode())


def _encode_wav(audio: Samples) -> bytes:
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(audio), "NONE", ""))
        file.writeframes(np.rint(audio * 32768).clip(-32768, 32767).astype("<i2").tobytes())
    return data.getvalue()


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None
