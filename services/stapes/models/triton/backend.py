"""The base class of Triton Python backend models. This module is importable only in Triton."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from stapes.audio.sample import load_sample_speech
from stapes.core.acoustic import Clip, Samples, ScoringRequest
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError, ModelError, StapesError
from stapes.models import loader
from stapes.models.triton import messages
from stapes.runtime.grpc_status import get_safe_error_message
from stapes.runtime.serialization import decode_value, encode_value, find_tagged_type
from stapes.runtime.settings import Settings, load_settings
from stapes.runtime.telemetry.setup import configure_logging, configure_tracing
from stapes.runtime.telemetry.tracing import trace_call

WARM_UP_SAMPLES = to_samples(2)


class BackendModel:
    """Runs each request of a batch on its own thread, and sends each response independently.

    This avoids head-of-line blocking, and isolates invalid requests. On a GPU, the forward passes
    of the threads run as one padded batch.
    """

    def load_model(self, checkpoint: str, settings: Settings) -> Any:
        return loader.load_model(checkpoint, settings)

    def warm_up_model(self, audio: Samples) -> None:
        [output] = self.model.transcribe([Clip(audio)])
        self.model.score(output, [ScoringRequest(0, to_samples(0.5), ("the",))])

    def initialize(self, arguments: dict[str, str]) -> None:
        configure_logging("triton")
        configure_tracing("triton")
        sys.unraisablehook = _filter_dlpack_errors
        config = json.loads(arguments["model_config"])
        self._name = config["name"]
        self._checkpoint = config["parameters"][messages.CHECKPOINT_KEY]["string_value"]
        self._executor = ThreadPoolExecutor(config["max_batch_size"], "request")
        self._free_slots = threading.Semaphore(config["max_batch_size"])
        settings = load_settings().model_copy(update={"triton_address": None})
        self.model = self.load_model(self._checkpoint, settings)
        values = (getattr(self.model, field.name, None) for field in fields(messages.ModelMetadata))
        self._metadata = messages.ModelMetadata(*values)
        self.warm_up_model(load_sample_speech()[:WARM_UP_SAMPLES])

    def execute(self, requests: list[Any]) -> None:
        """Submits each of `requests` to a thread, blocking while all threads are busy."""
        for request in requests:
            # By DLPack, since Triton 2.51 misreads the arrays of NumPy 2.
            tensor = triton.get_input_tensor_by_name(request, messages.INPUT_TENSOR)
            request_bytes, sender = np.from_dlpack(tensor).tobytes(), request.get_response_sender()
            self._free_slots.acquire()  # keeps the backlog in Triton's queue
            self._executor.submit(self._serve_request, request_bytes, sender)

    def finalize(self) -> None:
        self._executor.shutdown()

    def _serve_request(self, request_bytes: bytes, sender: Any) -> None:
        try:
            is_cancelled = sender.is_cancelled()
            response = (
                _build_error_response("", "CANCELLED")
                if is_cancelled
                else self._compute_response(request_bytes)
            )
            sender.send(response, flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        finally:
            self._free_slots.release()

    def _compute_response(self, request_bytes: bytes) -> Any:
        try:
            envelope: messages.RequestEnvelope = decode_value(
                request_bytes, messages.RequestEnvelope
            )
            if envelope.checkpoint != self._checkpoint:
                return _build_error_response(f"this model serves {self._checkpoint}", "NOT_FOUND")
            request_type = find_tagged_type(envelope.type_tag, messages.InferenceRequest)
            request, headers = decode_value(envelope.request, request_type), envelope.trace_headers
            with trace_call(f"triton/{self._name}", headers.items()), _redact_errors():
                data = np.frombuffer(
                    bytearray(encode_value(self._run_inference(request))), np.uint8
                )
            output = triton.Tensor.from_dlpack(messages.OUTPUT_TENSOR, data[None])
            return triton.InferenceResponse([output])
        except Exception as error:
            # Not INTERNAL, which Triton returns for a dead worker and the client retries.
            code = "INVALID_ARG" if isinstance(error, InvalidInputError) else "UNSUPPORTED"
            return _build_error_response(get_safe_error_message(error), code)

    def _run_inference(self, request: messages.InferenceRequest) -> object:
        model = self.model
        match request:
            case messages.MetadataRequest():
                return self._metadata
            case messages.TranscribeRequest(clips, checksum):
                if checksum != self._metadata.compute_checksum():
                    raise ModelError(f"{self._checkpoint} has changed: restart its clients")
                return model.transcribe(clips)
            case messages.ScoreRequest(output, requests):
                return model.score(output, requests)
            case messages.GradientRequest(clip, spoken_text, previous_output):
                return model.compute_gradient(clip, spoken_text, previous_output)
            case messages.LanguageRequest(audio) if hasattr(model, "detect_language"):
                return model.detect_language(audio)
            case messages.EmbedRequest(clips):
                return model.embed_clips(clips)
        raise InvalidInputError(f"{self._checkpoint} does not support language detection")


@contextmanager
def _redact_errors() -> Iterator[None]:
    """Logs an unexpected error, and replaces it with a `StapesError` that names only its type."""
    try:
        yield
    except StapesError:
        raise
    except Exception as error:
        reason = get_safe_error_message(error)
        if type(error).__name__ == "AcceleratorError":  # only a new process can use CUDA again
            os._exit(1)
        raise StapesError(reason) from None


def _build_error_response(message: str, code: str) -> Any:
    error = triton.TritonError(message, getattr(triton.TritonError, code))
    return triton.InferenceResponse(error=error)


def _filter_dlpack_errors(unraisable: "sys.UnraisableHookArgs") -> None:
    """Reports `unraisable`, unless it is NumPy's spurious error on Triton's DLPack capsules."""
    if "PyCapsule_GetPointer" not in str(unraisable.exc_value):
        sys.__unraisablehook__(unraisable)
