"""Text normalization: converts written text to spoken words, the inverse of the formatter."""

from stapes.language.spoken_form.terms import verbalize_term
from stapes.language.spoken_form.verbalizer import verbalize_text, verbalize_words

__all__ = ["verbalize_term", "verbalize_text", "verbalize_words"]
