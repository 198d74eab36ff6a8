"""Transcribes clips with a CTC model. Clients score texts locally, from its posteriors."""

from stapes.models.triton.backend import BackendModel


class TritonPythonModel(BackendModel):
    pass
