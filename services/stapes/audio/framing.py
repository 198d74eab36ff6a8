"""Validates container framing, since FFmpeg silently skips corruption and accepts truncation."""

import zlib
from collections.abc import Callable, Iterator

from stapes.audio.byte_source import READ_BYTES, ByteSource

TAG_SIGNATURES = (b"TAG", b"ID3", b"APETAGEX")  # tag editors add these to any format

# Matroska element ids. The parser descends into Segment and Cluster, and skips the others.
_PARENT_IDS = {0x18538067, 0x1F43B675}
_SKIPPED_IDS = {
    *(0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770),
    *(0x1254C367, 0x5854, 0xA0, 0xA3, 0xA7, 0xAB, 0xAF, 0xBF, 0xE7, 0xEC),
}
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MP3_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MP3_TRIMMED_FRAMES = 3  # the encoder's delay and padding


class CorruptAudioError(Exception):
    """The input violates its container format."""


def read_valid_units(source: ByteSource, get_size: Callable[[ByteSource], int]) -> Iterator[bytes]:
    """Yields the bytes of each page, element or box of `source`, as measured by `get_size`.

    Raises `CorruptAudioError` at an invalid unit, or `EOFError` if `source` ends inside a unit.
    """
    while source.peek(1):
        if size := get_size(source):
            yield from source.read_exactly(size)
        elif source.peek(8).startswith(TAG_SIGNATURES):
            return
        elif any(data.strip(b"\0") for data in source.read_remaining()):  # zeros alone are padding
            raise CorruptAudioError


def measure_ogg_page(source: ByteSource) -> int:
    if not b"OggS".startswith(source.peek(4)):
        return 0
    segment_sizes = _peek_exactly(source, _peek_exactly(source, 1, 26)[0], 27)
    page = _peek_exactly(source, 27 + len(segment_sizes) + sum(segment_sizes))
    # Ogg's CRC is zlib's with reversed bit order and no inversion.
    crc_input = (page[:22] + bytes(4) + page[26:]).translate(_REVERSED_BITS)
    checksum = (zlib.crc32(crc_input, 0xFFFF_FFFF) ^ 0xFFFF_FFFF).to_bytes(4)
    return len(page) if checksum.translate(_REVERSED_BITS) == page[22:26] else 0


def measure_matroska_element(source: ByteSource) -> int:
    def peek_varint(offset: int) -> bytes:
        return _peek_exactly(source, 9 - _peek_exactly(source, 1, offset)[0].bit_length(), offset)

    if source.peek(1) == b"\0":
        return 0
    id_bytes = peek_varint(0)
    if (element_id := int.from_bytes(id_bytes)) not in _PARENT_IDS | _SKIPPED_IDS:
        return 0
    size_bytes = peek_varint(len(id_bytes))
    content_size = int.from_bytes(size_bytes) % (1 << 7 * len(size_bytes))
    return len(id_bytes) + len(size_bytes) + (0 if element_id in _PARENT_IDS else content_size)


def measure_mp4_box(source: ByteSource) -> int:
    head = _peek_exactly(source, 8)
    size = int.from_bytes(_peek_exactly(source, 8, 8) if head[:4] == b"\0\0\0\1" else head[:4])
    return size if head[4:].isalnum() and size >= 8 else 0


def probe_mp4_layout(source: ByteSource) -> tuple[bool, bool]:
    """Returns whether the MP4 index precedes the audio, and whether `source` is fragmented MP4."""
    offset = 0
    while offset < READ_BYTES and (box := source.peek(8, offset)) and box[4:] != b"mdat":
        size = max(8, int.from_bytes(box[:4]))
        if box[4:] == b"moov":
            return True, b"mvex" in source.peek(min(size, READ_BYTES), offset)
        offset += size
    return False, False


def skip_id3_tags(source: ByteSource) -> None:
    """Consumes leading ID3 tags, whose cover art can exceed FFmpeg's probe size."""
    while source.peek(3) == b"ID3":
        head = _peek_exactly(source, 10)
        size = sum(byte << 7 * index for index, byte in enumerate(reversed(head[6:])))
        for _ in source.read_exactly(size + (20 if head[5] & 0x10 else 10)):
            pass


def read_mp3_duration(source: ByteSource) -> float:
    """Returns the duration in seconds from the Xing header of `source`, or 0 if it has none."""
    head = source.peek(4).ljust(4)
    version, rate_index, is_mono = head[1] >> 3 & 3, head[2] >> 2 & 3, head[3] >> 6 == 3
    if head[0] != 0xFF or head[1] & 0xE6 != 0xE2 or version == 1 or rate_index == 3:
        return 0
    side_info, frame_samples = ((32, 17), 1152) if version == 3 else ((17, 9), 576)
    xing = source.peek(12, 4 + side_info[is_mono]).ljust(12)
    if xing[:4] not in (b"Xing", b"Info") or not xing[7] & 1:
        return 0
    frame_count = int.from_bytes(xing[8:]) - _MP3_TRIMMED_FRAMES
    return max(0, frame_count) * frame_samples / _MP3_RATES[version][rate_index]


def _peek_exactly(source: ByteSource, byte_count: int, offset: int = 0) -> bytes:
    if len(data := source.peek(byte_count, offset)) < byte_count:
        raise EOFError
    return data
