"""Sends audio through a pipeline without the API layer."""

from stapes.core.audio_format import Encoding, PcmFormat
from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import SAMPLE_RATE, Segment
from tests.support.audio import encode_pcm, iterate_async, split_chunks

DICTATION_CONFIG = StreamConfig(pcm=PcmFormat(Encoding.S16LE, SAMPLE_RATE, 1))


def build_pcm_chunks(audio):
    return split_chunks(encode_pcm(audio), 1 << 15)


async def run_pipeline(pipeline, config, inputs):
    return [item async for item in pipeline.run(config, iterate_async(inputs))]


def filter_finals(outputs):
    return [output for output in outputs if isinstance(output, Segment) and output.final]
