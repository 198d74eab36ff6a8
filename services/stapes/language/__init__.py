"""Language-specific data tables, and the code that loads and applies them."""

from stapes.language.loader import load_language
from stapes.language.schema import Language

__all__ = ["Language", "load_language"]
