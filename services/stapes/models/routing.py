"""Routes a stream to an acoustic model by its language and mode."""

from stapes.core.formatting_options import Punctuation
from stapes.core.stream_config import StreamConfig
from stapes.language.tags import AUTO_LANGUAGE, get_language_code
from stapes.runtime.settings import Settings

WILDCARD_LANGUAGE = "*"  # in a per-language setting: every unlisted language except English
PARAKEET_MODEL = "nvidia/parakeet-tdt-0.6b-v3"
WHISPER_MODEL = "openai/whisper-large-v3-turbo"
# Languages with formatting and a lexicon. The English models are in `Settings`.
DEFAULT_MODELS = dict.fromkeys(("de", "fr", "pt"), PARAKEET_MODEL) | {"nb": WHISPER_MODEL}
FORMATTED_LANGUAGES = ("en", *DEFAULT_MODELS)


def resolve_model_name(config: StreamConfig, settings: Settings) -> str:
    """Returns the model name for `config`, or `settings.detection_model` for language `auto`."""
    code = get_language_code(config.language)
    if code == AUTO_LANGUAGE:
        return settings.detection_model
    english, overrides = settings.model, settings.model_by_language
    if config.conversation or config.formatting.punctuation is Punctuation.AUTOMATIC:
        english, overrides = (settings.conversation_model, settings.conversation_model_by_language)
    by_code = {
        tag if tag == WILDCARD_LANGUAGE else get_language_code(tag): model
        for tag, model in overrides.items()
    }
    if code == "en":
        return by_code.get(code, english)
    default_model = DEFAULT_MODELS.get(code, WHISPER_MODEL)
    return by_code.get(code) or by_code.get(WILDCARD_LANGUAGE) or default_model
