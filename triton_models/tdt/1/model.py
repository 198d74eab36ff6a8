"""Transcribes clips with Parakeet TDT."""

from stapes.models.triton.backend import BackendModel


class TritonPythonModel(BackendModel):
    pass
