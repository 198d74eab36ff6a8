"""Directories that are built once and reused by later runs, such as exported models."""

import shutil
from collections.abc import Callable
from pathlib import Path

from stapes.errors import ModelError


def get_or_build_directory(directory: Path, write_files: Callable[[Path], None]) -> Path:
    """Returns `directory`. If it is missing, creates it atomically by calling `write_files`."""
    if directory.exists():
        return directory
    from filelock import FileLock

    staging = directory.with_name(f"{directory.name}.partial")
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_name(f"{directory.name}.lock")):
            if not directory.exists():  # another process may have built it meanwhile
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                try:
                    write_files(staging)
                    staging.rename(directory)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise ModelError(f"cannot write {directory}: {error.strerror or error}") from error
    return directory
