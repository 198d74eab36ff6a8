"""Selects the models to fetch or serve before any stream requires them."""

from collections.abc import Sequence
from itertools import product

from stapes.core.stream_config import StreamConfig
from stapes.errors import InvalidInputError
from stapes.models import routing
from stapes.models.loader import ARCHITECTURES, SPEAKER_MODEL, get_architecture
from stapes.models.routing import FORMATTED_LANGUAGES, PARAKEET_MODEL, WHISPER_MODEL
from stapes.runtime.settings import Settings

FALLBACK_PROBE_LANGUAGE = "ja"  # represents the other languages, which by default share one model


def select_models(requested_models: Sequence[str], settings: Settings) -> list[str]:
    """Returns `requested_models`, with each architecture expanded to the models that streams use.

    Empty `requested_models` selects all models, but `WHISPER_MODEL` only if set in `settings`.
    Raises InvalidInputError if no model has a requested architecture.
    """
    by_language = settings.model_by_language, settings.conversation_model_by_language
    configured = [settings.model, settings.conversation_model, settings.detection_model]
    configured += [name for models in by_language for name in models.values()]
    configured += filter(None, [settings.second_opinion])
    routes = product((*FORMATTED_LANGUAGES, FALLBACK_PROBE_LANGUAGE), (False, True))
    configs = (StreamConfig(code, conversation=is_conversation) for code, is_conversation in routes)
    routed = [routing.resolve_model_name(config, settings) for config in configs]
    required = dict.fromkeys([*configured, *routed])
    if not requested_models:
        return [*(n for n in required if n != WHISPER_MODEL or n in configured), SPEAKER_MODEL]

    # Listed here because a site that has not fetched these models may be unable to reach the hub.
    known = {PARAKEET_MODEL: "tdt", WHISPER_MODEL: "whisper", settings.detection_model: "whisper"}
    selected = []
    for key in requested_models:
        names = [key]
        if key in ARCHITECTURES.values():
            names = [n for n in required if (known.get(n) or get_architecture(n, settings)) == key]
        if not names:
            raise InvalidInputError(f"no setting names a {key} model")
        selected += names
    return list(dict.fromkeys(selected))
