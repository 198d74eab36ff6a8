"""Frame size and byte rate of a `RawAudio` format."""

from stapes.v1.config_pb2 import RawAudio


def get_frame_bytes(raw_audio: RawAudio) -> int:
    """Returns the size in bytes of one sample across all channels."""
    return (4 if raw_audio.encoding == RawAudio.ENCODING_F32LE else 2) * (raw_audio.channels or 1)


def get_byte_rate(raw_audio: RawAudio) -> int:
    """Returns bytes per second, or 0 if `raw_audio` is unset, as for a container."""
    return get_frame_bytes(raw_audio) * raw_audio.sample_rate
