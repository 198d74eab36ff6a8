"""Browser tokens, keyed by digest. They are in the database so that all replicas share them."""

from dataclasses import asdict, dataclass, fields

from sqlalchemy import insert, select, update

from stapes.store.record import Storage
from stapes.store.schema import tokens


@dataclass(frozen=True, slots=True)
class StoredToken:
    digest: str
    tenant: str
    subject: str
    scopes: str  # comma-separated
    purpose: str
    interaction_id: str
    spent: bool  # the token can no longer start a dictation or conversation


class TokenStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def add_token(self, token: StoredToken, ttl_nanos: int) -> int:
        """Stores `token` for `ttl_nanos`, and returns its expiry as Unix time in nanoseconds."""
        expires = self._storage.now() + ttl_nanos
        with self._storage.database.begin_write() as db:
            db.execute(insert(tokens).values(expires=expires, **asdict(token)))
        return expires

    def get_token(self, digest: str) -> StoredToken | None:
        query = select(*(tokens.c[field.name] for field in fields(StoredToken)))
        query = query.where(tokens.c.digest == digest, tokens.c.expires > self._storage.now())
        with self._storage.database.begin_read() as db:
            row = db.execute(query).first()
        return StoredToken(*row) if row else None

    def consume_token(self, digest: str) -> bool:
        """Marks token `digest` as consumed. Returns False for an unknown or consumed token."""
        query = update(tokens).where(tokens.c.digest == digest, ~tokens.c.spent)
        with self._storage.database.begin_write() as db:
            return db.execute(query.values(spent=True)).rowcount == 1
