"""Terms that a caller expects to be spoken."""

from dataclasses import dataclass

from stapes.core.wire_tags import wire_tags
from stapes.errors import InvalidInputError

MAX_KEYTERMS = 10_000
MAX_CHARACTERS = 100
MAX_SPOKEN_FORMS = 10
MAX_BOOST = 3.0


@wire_tags("text spoken_forms boost")
@dataclass(frozen=True, slots=True)
class Keyterm:
    text: str  # written exactly like this
    spoken_forms: tuple[str, ...] = ()  # pronunciations that the spelling does not imply
    boost: float = 1.0  # each unit multiplies the prior probability by about seven

    def __post_init__(self) -> None:
        for form in (self.text, *self.spoken_forms):
            if not any(character.isalnum() for character in form):
                raise InvalidInputError("a keyterm or spoken form has no letter or digit")
            if len(form) > MAX_CHARACTERS:
                raise InvalidInputError(
                    f"a keyterm or spoken form is longer than {MAX_CHARACTERS} characters"
                )
        if len(self.spoken_forms) > MAX_SPOKEN_FORMS:
            raise InvalidInputError(f"a keyterm has more than {MAX_SPOKEN_FORMS} spoken forms")
        if not 0 < self.boost <= MAX_BOOST:
            raise InvalidInputError(f"a keyterm's boost must be above 0 and at most {MAX_BOOST:g}")
