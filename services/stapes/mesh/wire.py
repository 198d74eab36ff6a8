"""Converts stream items to and from the messages of `StageService.Run`."""

from dataclasses import replace
from typing import Any

from stapes.core import stream_items
from stapes.core.attachments import Attachment
from stapes.core.stages import StageName
from stapes.core.stream_config import ProfileModels, StreamConfig
from stapes.core.stream_items import RecognitionResult, Utterance
from stapes.core.transcript import Segment
from stapes.core.wire_tags import TYPE_TAGS
from stapes.internal.v1 import stage_pb2 as pb
from stapes.runtime.grpc_status import deserialize_error, serialize_error
from stapes.runtime.serialization import decode_value, encode_value, find_tagged_type

StreamItem = stream_items.RecognizerInput | stream_items.RecognizerOutput | Segment


def pack_item(item: StreamItem | StreamConfig) -> pb.Item:
    return pb.Item(type=TYPE_TAGS[type(item)], fields=encode_value(item))


def unpack_item(message: pb.Item) -> Any:
    return decode_value(message.fields, find_tagged_type(message.type, StreamItem | StreamConfig))


def pack_config(config: StreamConfig, stage: StageName, include_files: bool) -> pb.Item:
    if stage is not StageName.RECOGNIZE:
        return pack_item(replace(config, adaptation=None, profile_models=ProfileModels()))
    models = config.profile_models.map_files(lambda f: f if include_files else Attachment(f.digest))
    return pack_item(replace(config, profile_models=models))


def build_request(item: StreamItem, stage: StageName) -> pb.RunRequest:
    """Returns a request for `item`, without any audio or acoustic output unused by `stage`."""
    if isinstance(item, RecognitionResult):
        if stage is not StageName.CORRECT or not item.final:
            item = item.strip_acoustic_output()
        if stage is StageName.FORMAT or not item.final:
            item = item.strip_audio()
    return pb.RunRequest(item=pack_item(item))


def build_response(items: list[StreamItem], keep_acoustic_output: bool) -> pb.RunResponse:
    """Returns a response that holds `items` without their audio, which the caller retains."""
    response = pb.RunResponse()
    for item in items:
        if isinstance(item, RecognitionResult):
            is_needed = keep_acoustic_output and item.final
            item = (item if is_needed else item.strip_acoustic_output()).strip_audio()
        response.items.append(pack_item(item))
    return response


def parse_response(response: pb.RunResponse, request: StreamItem | None) -> list[StreamItem]:
    """Returns the items of `response` with the audio of `request`; raises `response.failure`."""
    if response.HasField("failure"):
        raise deserialize_error(response.failure.kind, response.failure.message)
    utterance = request.utterance if isinstance(request, RecognitionResult) else request
    return [
        replace(item, utterance=replace(item.utterance, audio=utterance.audio))
        if isinstance(item, RecognitionResult) and isinstance(utterance, Utterance)
        else item
        for item in map(unpack_item, response.items)
    ]


def build_error_response(error: Exception) -> pb.RunResponse:
    type_name, message = serialize_error(error)
    return pb.RunResponse(failure=pb.Failure(kind=type_name, message=message))
