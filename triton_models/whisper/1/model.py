"""Transcribes clips with Whisper, and detects their language."""

from stapes.models.triton.backend import BackendModel


class TritonPythonModel(BackendModel):
    pass
