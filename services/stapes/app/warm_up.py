"""Loads a role's models before its process reports ready."""

import logging
import time
from functools import partial

from stapes.app.capacity import measure_capacity
from stapes.app.local_stages import LocalStages
from stapes.app.roles import RoleSpec
from stapes.core.stages import StageName
from stapes.core.stream_config import StreamConfig
from stapes.errors import UnavailableError
from stapes.models.device import uses_gpu
from stapes.models.loader import list_prepared_models
from stapes.models.routing import resolve_model_name
from stapes.models.vad.silero import load_silero
from stapes.runtime.settings import Settings
from stapes.runtime.telemetry import metrics

RETRY_INTERVAL_SECONDS = 0.5
log = logging.getLogger(__name__)


def warm_up_role(spec: RoleSpec, stages: LocalStages, settings: Settings) -> int:
    """Loads the models, retrying while Triton is unavailable, and returns the stream capacity."""
    for queue, is_background in ("live", False), ("background", True):
        get_depth = partial(stages.executor.get_queue_depth, is_background)
        metrics.QUEUE_DEPTH.labels(queue).set_function(get_depth)
    while True:
        try:
            metrics.STREAM_CAPACITY.set(max_streams := _load_models(spec, stages, settings))
            return max_streams
        except UnavailableError as error:  # Triton may be downloading its models
            log.warning("warm-up failed, retrying: %s", error)
            time.sleep(RETRY_INTERVAL_SECONDS)


def _load_models(spec: RoleSpec, stages: LocalStages, settings: Settings) -> int:
    max_streams, embeds_recognizer = settings.max_streams, False
    if spec.runs_pipeline:
        load_silero()
        embeds_recognizer = not settings.recognizer_address
    if StageName.DIARIZE in spec.stages:
        _ = stages.speaker_encoder
    if StageName.CORRECT in spec.stages:
        stages.prepare_corrector()
    if StageName.RECOGNIZE in spec.stages or (embeds_recognizer and spec.serves_api):
        dictation, conversation = StreamConfig(), StreamConfig(conversation=True)
        stages.prepare_recognizer(dictation)
        is_on_local_cpu = not (settings.triton_address or uses_gpu(settings))
        if is_on_local_cpu and "max_streams" not in settings.model_fields_set:
            model = stages.get_model(resolve_model_name(dictation, settings))
            max_streams = measure_capacity(model, settings.threads)
        # A site that only dictates never downloads the conversation model.
        is_cached = resolve_model_name(conversation, settings) in list_prepared_models(settings)
        if is_cached and not settings.triton_address:
            stages.prepare_recognizer(conversation)
    elif embeds_recognizer:  # a worker transcribes only conversations
        stages.prepare_recognizer(StreamConfig(conversation=True))
    if embeds_recognizer and not settings.corrector_address:
        _ = stages.second_pass_model
    return max_streams
