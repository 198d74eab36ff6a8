"""Scores texts with Whisper, on a queue separate from transcription requests."""

from stapes.models.triton.backend import BackendModel


class TritonPythonModel(BackendModel):
    pass
