"""Files attached to a stream, identified by digest so that each is sent and parsed once."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from stapes.core.wire_tags import wire_tags

MAX_CACHE_BYTES = 512 << 20  # excluding those that open streams reference


@wire_tags("digest data")
@dataclass(frozen=True, slots=True, weakref_slot=True)
class Attachment:
    digest: str
    data: bytes = field(default=b"", repr=False, compare=False)  # empty in a reference by digest


def create_attachment(data: bytes) -> Attachment:
    return Attachment(hashlib.sha256(data).hexdigest(), data)


class AttachmentCache:
    """A thread-safe LRU cache of attachments, bounded in bytes."""

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._cache = LRUCache[str, Attachment](max_bytes, lambda file: len(file.data))
        self._lock = threading.Lock()
        self._fetch_lock = threading.Lock()  # many streams may request one file at once

    def get_attachment(self, digest: str, fetch_data: Callable[[], bytes]) -> Attachment:
        if attachment := self._get_cached(digest):
            return attachment
        with self._fetch_lock:
            attachment = self._get_cached(digest) or Attachment(digest, fetch_data())
            with self._lock:
                self._cache[digest] = attachment
        return attachment

    def _get_cached(self, digest: str) -> Attachment | None:
        with self._lock:
            return self._cache.get(digest)
