"""Word forms and their standard casing, from simplemma's dictionaries."""

from functools import cache


class Dictionary:
    def __init__(self, language_code: str) -> None:
        from simplemma.strategies.dictionaries import StreamDictionaryFactory

        # Decodes on demand, using a tenth of the default factory's memory and start-up time.
        self._lemmas = StreamDictionaryFactory().get_dictionary(language_code)

    def has_word(self, word: str) -> bool:
        return self.is_lowercase(word) or self.is_capitalized(word)

    def is_lowercase(self, word: str) -> bool:
        return self.get_lemma(word.lower())[:1].islower()

    def is_capitalized(self, word: str) -> bool:
        """Returns whether `word` has a capitalized entry, as a name or a German noun does."""
        return self.get_lemma(word.capitalize())[:1].isupper()

    def can_be_name(self, word: str) -> bool:
        return self.is_capitalized(word) or not self.is_lowercase(word)

    def get_lemma(self, word: str) -> str:
        return self._lemmas.get(word) or ""


@cache
def load_dictionary(language_code: str) -> Dictionary:
    return Dictionary(language_code)
