"""The authenticated identity of a caller, and its scopes."""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum

from stapes.errors import InvalidInputError

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}")  # tenant and key names


class Scope(StrEnum):
    """A permission that a principal can hold. No scope implies another scope."""

    TRANSCRIBE = "transcribe"
    READ = "read"
    DELETE = "delete"
    ADMIN = "admin"
    PROFILES = "profiles"  # read and modify profiles; using one requires only `transcribe`
    TEACH = "teach"  # send corrections and clips to a profile


class TokenPurpose(StrEnum):
    DICTATION = "dictation"
    CONVERSATION = "conversation"
    READING = "reading"


@dataclass(frozen=True, slots=True)
class TokenGrant:
    """The restrictions that a browser token adds to its creator's scopes."""

    digest: str
    purpose: TokenPurpose
    interaction_id: str


@dataclass(frozen=True, slots=True)
class Principal:
    tenant: str
    subject: str  # such as "key:NAME"
    scopes: frozenset[Scope]
    grant: TokenGrant | None = None

    @property
    def scope_names(self) -> list[str]:
        return [scope.value for scope in Scope if scope in self.scopes]


def parse_scopes(scope_names: str) -> frozenset[Scope]:
    try:
        return frozenset(Scope(name.strip().lower()) for name in scope_names.split(","))
    except ValueError:
        raise InvalidInputError(f"valid scopes: {', '.join(Scope)}") from None


def hash_secret(secret: str) -> str:
    # Secrets have 256 random bits, so a fast hash is sufficient.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
