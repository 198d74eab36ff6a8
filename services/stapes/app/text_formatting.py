"""Formats typed text for the Format RPC and `stapes format`, with no acoustic model."""

from stapes.core.stream_config import MAX_TEXT_BEFORE_CHARACTERS
from stapes.core.transcript import Event, EventType, Segment, Word, normalize_word
from stapes.errors import InvalidInputError
from stapes.formatter.formatter import Formatter
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.gateway.requests import resolve_formatting, resolve_language
from stapes.gateway.responses import build_event_message, build_segment_message
from stapes.language import Language, load_language
from stapes.language.dictionary import load_dictionary
from stapes.language.phonetics import load_rules
from stapes.language.tags import AUTO_LANGUAGE
from stapes.protocol.validation import validate_length
from stapes.v1.config_pb2 import Formatting
from stapes.v1.transcript_pb2 import Transcript

MAX_TEXT_CHARACTERS = 100_000


def format_text(text: str, language: str, formatting: Formatting) -> Transcript:
    if formatting.restyle_prompt:
        raise InvalidInputError("formatting.restyle_prompt: supported only for dictation")
    table = load_language(resolve_language(language))
    if table.code == AUTO_LANGUAGE:
        raise InvalidInputError("language: auto needs audio; specify the language of the text")
    text_before = formatting.text_before[-MAX_TEXT_BEFORE_CHARACTERS:]
    formatter = Formatter(table, resolve_formatting(formatting), text_before)
    validate_length("text", text, MAX_TEXT_CHARACTERS)
    words = _correct_spelling(tuple(split_typed_text(text)), table)
    segment = build_segment_message(Segment(1, True, words, formatter.commit_words(words)))
    skipped = Event(EventType.FORMATTING_SKIPPED, 0, 0, "this language has no formatting")
    events = [] if table.is_formatted else [build_event_message(skipped)]
    return Transcript(text=segment.text, segments=[segment], events=events)


def _correct_spelling(words: tuple[Word, ...], language: Language) -> tuple[Word, ...]:
    if not language.grammar.has_dictionary or not load_rules(language.code).spelling_rewrites:
        return words
    texts = (text for text in map(normalize_word, words) if text.isalpha())
    if all(map(load_dictionary(language.code).has_word, texts)):
        return words
    from stapes.language.lexicon.lexicon import load_lexicon
    from stapes.rescoring.proposers.vocabulary.spelling_correction import correct_spelling
    from stapes.runtime.settings import Settings

    settings = Settings()
    lexicon = load_lexicon(settings.cache_dir, language.code, settings.vocabulary_dir)
    return correct_spelling(words, lexicon)
