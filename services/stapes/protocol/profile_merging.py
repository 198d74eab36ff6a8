"""Merges a profile into a request. The request takes precedence, and merging is idempotent."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, TypeVar

from stapes.core.keyterms import MAX_SPOKEN_FORMS
from stapes.v1.command_pb2 import Commands
from stapes.v1.config_pb2 import ConversationConfig, DictationConfig, Formatting, Keyterm
from stapes.v1.profile_pb2 import Profile, ProfileSettings

T = TypeVar("T")
RequestConfig = DictationConfig | ConversationConfig
FORMATTING_ENUM_FIELDS = {field.name for field in Formatting.DESCRIPTOR.fields if field.enum_type}
CORRECTOR_FIELDS: tuple[Any, ...] = ("vocabulary", "second_opinion", "llm")


def merge_options(config: RequestConfig, defaults: ProfileSettings | RequestConfig) -> None:
    """Fills the unset language, styles and correctors of `config` from `defaults`."""
    config.language = config.language or defaults.language
    style_fields = FORMATTING_ENUM_FIELDS
    if isinstance(config, ConversationConfig) and isinstance(defaults, ProfileSettings):
        style_fields = style_fields - {"punctuation"}  # it would disable automatic punctuation
    _fill_unset_fields(config.formatting, defaults.formatting, style_fields)
    for name in CORRECTOR_FIELDS:
        if defaults.correction.HasField(name) and not config.correction.HasField(name):
            setattr(config.correction, name, getattr(defaults.correction, name))


def merge_contents(config: RequestConfig, profile: Profile) -> None:
    """Merges the keyterms, replacements, examples and prompts of `profile` into `config`."""
    formatting, correction = profile.settings.formatting, profile.settings.correction
    config.keyterms.extend(get_additional_keyterms(config.keyterms, profile))
    rules, examples = config.formatting.replacements, config.correction.examples
    rules.extend(_find_additions(rules, formatting.replacements, lambda r: _fold_text(r.find)))
    examples.extend(_find_additions(examples, correction.examples, lambda e: _fold_text(e.heard)))
    _fill_unset_fields(config.formatting, formatting, ["restyle_prompt"])
    _fill_unset_fields(config.correction, correction, ["specialty", "prompt"])


def merge_formatting(tag: str, formatting: Formatting, profile: Profile) -> tuple[str, Formatting]:
    """Returns `tag` and `formatting` merged with `profile`; `restyle_prompt` is not merged."""
    config = DictationConfig(language=tag, formatting=formatting)
    merge_options(config, profile.settings)
    merge_contents(config, profile)
    config.formatting.restyle_prompt = formatting.restyle_prompt
    return config.language, config.formatting


def get_additional_keyterms(keyterms: Sequence[Keyterm], profile: Profile) -> list[Keyterm]:
    """Returns the keyterms and learned terms of `profile` whose text is not in `keyterms`."""
    learned = {_fold_text(term.text): term for term in profile.learned}
    terms = [deepcopy(term) for term in profile.settings.keyterms]
    for term in terms:
        if duplicate := learned.pop(_fold_text(term.text), None):
            forms = dict.fromkeys([*term.spoken_forms, *duplicate.spoken_forms])
            term.spoken_forms[:] = list(forms)[:MAX_SPOKEN_FORMS]
    terms += [Keyterm(text=term.text, spoken_forms=term.spoken_forms) for term in learned.values()]
    return _find_additions(keyterms, terms, lambda term: _fold_text(term.text))


def merge_commands(message: Commands, profile: Profile) -> None:
    """Adds to `message` the commands of `profile` that duplicate no existing id or phrase."""
    defaults = profile.settings.commands
    phrases = {_fold_text(phrase) for command in message.commands for phrase in command.phrases}
    missing = _find_additions(message.commands, defaults.commands, lambda command: command.id)
    message.commands.extend(c for c in missing if phrases.isdisjoint(map(_fold_text, c.phrases)))
    if defaults.HasField("standard"):
        message.standard.SetInParent()
        for name in ("sections", "templates"):
            values = getattr(message.standard, name)
            values.extend(_find_additions(values, getattr(defaults.standard, name), _fold_text))


def _fill_unset_fields(message: Any, defaults: Any, field_names: Iterable[str]) -> None:
    for name in field_names:
        if getattr(defaults, name) and not getattr(message, name):
            setattr(message, name, getattr(defaults, name))


def _find_additions(
    entries: Iterable[T], candidates: Iterable[T], key: Callable[[T], str]
) -> list[T]:
    existing_keys = set(map(key, entries))
    return [candidate for candidate in candidates if key(candidate) not in existing_keys]


def _fold_text(text: str) -> str:
    return " ".join(text.casefold().split())
