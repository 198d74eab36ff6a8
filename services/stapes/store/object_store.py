"""Audio object storage on disk or in S3, with one prefix for each interaction."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from stapes.errors import InvalidInputError, StorageError, StorageFullError
from stapes.runtime.extras import require_extra
from stapes.store.settings import StoreSettings

S3_FULL_CODES = ("QuotaExceeded", "StorageFull", "Insufficient Storage")


class ObjectStore(Protocol):
    def put_object(self, prefix: str, name: str, data: bytes) -> None:
        """Stores `data` as the object `prefix`/`name`, and blocks until the write is durable."""

    def get_object(self, prefix: str, name: str) -> bytes | None: ...

    def delete_prefix(self, prefix: str) -> None: ...


def open_object_store(settings: StoreSettings) -> ObjectStore:
    if settings.audio_url:
        return S3ObjectStore(settings.audio_url, settings.audio_encryption, settings.audio_kms_key)
    if settings.audio_encryption or settings.audio_kms_key:
        raise InvalidInputError("audio encryption requires an S3 bucket in STAPES_AUDIO_URL")
    return DiskObjectStore(settings.data_dir / "audio")


class DiskObjectStore:
    # obstore's LocalStore is not used, since it neither calls fsync nor restricts file modes.
    def __init__(self, root_directory: Path) -> None:
        self._root = root_directory

    def put_object(self, prefix: str, name: str, data: bytes) -> None:
        path = self._root / prefix / name
        with wrap_disk_errors():
            make_private_directory(path.parent)
            try:
                with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                path.unlink(missing_ok=True)  # frees the space of the partial file
                raise
            _sync_directory(path.parent)

    def get_object(self, prefix: str, name: str) -> bytes | None:
        with wrap_disk_errors(), suppress(FileNotFoundError):
            return (self._root / prefix / name).read_bytes()
        return None

    def delete_prefix(self, prefix: str) -> None:
        path = self._root / prefix
        with wrap_disk_errors():
            if path.exists():
                shutil.rmtree(path, ignore_errors=True)  # may race a write or another deletion
                with suppress(FileNotFoundError):
                    shutil.rmtree(path)
                _sync_directory(self._root)


class S3ObjectStore:
    """Stores objects in S3, with the endpoint, region and credentials of `AWS_*` variables."""

    def __init__(self, url: str, encryption: str | None, kms_key: str | None) -> None:
        with require_extra("s3"):
            from obstore.store import S3Store

        if not url.startswith("s3://"):
            raise InvalidInputError("STAPES_AUDIO_URL must be s3://BUCKET or s3://BUCKET/PREFIX")
        config: Any = {}
        if encryption or kms_key:
            config["server_side_encryption"] = encryption or "aws:kms"
        if kms_key:
            config["sse_kms_key_id"] = kms_key
        retry_config: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=20)}
        with _wrap_s3_errors():
            self._store = S3Store.from_url(url, config=config, retry_config=retry_config)

    def put_object(self, prefix: str, name: str, data: bytes) -> None:
        with _wrap_s3_errors():
            # An abandoned multipart upload would retain audio that no listing shows.
            self._store.put(f"{prefix}/{name}", data, use_multipart=False)

    def get_object(self, prefix: str, name: str) -> bytes | None:
        with _wrap_s3_errors(), suppress(FileNotFoundError):
            return bytes(self._store.get(f"{prefix}/{name}").bytes())
        return None

    def delete_prefix(self, prefix: str) -> None:
        with _wrap_s3_errors():
            for page in self._store.list(prefix, chunk_size=1000):
                self._store.delete([entry["path"] for entry in page])


def make_private_directory(path: Path) -> None:
    if not path.is_dir():
        make_private_directory(path.parent)
        path.mkdir(0o700, exist_ok=True)
        _sync_directory(path.parent)


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def wrap_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageFullError("the disk of STAPES_DATA_DIR is full") from None
        raise StorageError(f"cannot use STAPES_DATA_DIR: {error.strerror}") from None


@contextmanager
def _wrap_s3_errors() -> Iterator[None]:
    """Re-raises S3 errors as StorageFullError or StorageError."""
    # The original message is dropped, since it contains addresses and key ids.
    from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

    try:
        yield
    except (BaseError, OSError) as error:
        if any(code in str(error) for code in S3_FULL_CODES):
            raise StorageFullError("the audio bucket is full") from None
        if isinstance(error, PermissionDeniedError | UnauthenticatedError):
            raise StorageError("the audio bucket rejected the credentials") from None
        if isinstance(error, FileNotFoundError) or "NoSuchBucket" in str(error):
            raise StorageError("the audio bucket does not exist") from None
        raise StorageError("the audio bucket cannot be reached, or failed") from None
