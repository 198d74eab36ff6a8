"""Computes a speaker embedding for each clip."""

from stapes.models.loader import load_speaker_encoder
from stapes.models.triton.backend import BackendModel


class TritonPythonModel(BackendModel):
    def load_model(self, checkpoint, settings):
        return load_speaker_encoder(settings)

    def warm_up_model(self, audio):
        self.model.embed_clips([audio])
