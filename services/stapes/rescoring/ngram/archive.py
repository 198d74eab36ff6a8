"""Parses an untrusted NumPy archive without decompressing, evaluating or unpickling anything."""

import io
import re
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_ENTRIES = 64
ENTRY_SIGNATURE = b"PK\x01\x02"
ARRAY_HEADER_PATTERN = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(\|u1|<i8|<f4)', 'fortran_order': False, "
    rb"'shape': \((\d{1,12}),\), \} {0,200}\n",
    re.DOTALL,
)
ZIP_ERRORS = (zipfile.BadZipFile, EOFError, OverflowError, RuntimeError, OSError)


def parse_archive(content: bytes) -> dict[str, NDArray[Any]]:
    """Returns read-only arrays by name. Raises ValueError if `content` is an invalid archive."""
    # zipfile allocates an object for every entry before it can report their count.
    if content.count(ENTRY_SIGNATURE) > 100 * MAX_ENTRIES:
        raise ValueError
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = archive.infolist()
            is_compressed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
            size = sum(entry.compress_size for entry in entries)
            if len(entries) > MAX_ENTRIES or size > len(content) or is_compressed:
                raise ValueError
            return {e.filename.removesuffix(".npy"): _parse_npy(archive.read(e)) for e in entries}
    except ZIP_ERRORS:
        raise ValueError from None


def _parse_npy(npy_bytes: bytes) -> NDArray[Any]:
    if not (header := ARRAY_HEADER_PATTERN.match(npy_bytes)):
        raise ValueError
    array = np.frombuffer(npy_bytes, header[1].decode(), offset=header.end())
    if len(array) != int(header[2]):
        raise ValueError
    return array
