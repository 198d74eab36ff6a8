"""Resolves an Authorization header to a principal."""

from stapes.errors import UnauthenticatedError
from stapes.gateway.auth import principal
from stapes.gateway.auth.keys import KeyFile
from stapes.gateway.auth.principal import Principal, Scope, TokenGrant, TokenPurpose
from stapes.gateway.auth.settings import AccessSettings
from stapes.runtime.executors import AsyncExecutor
from stapes.store.store import DEFAULT_TENANT, Store

LOCAL_PRINCIPAL = Principal(DEFAULT_TENANT, "local", frozenset(Scope))
TOKEN_PREFIX = "stapes_token_"
THREAD_COUNT = 4


class Authenticator:
    def __init__(self, settings: AccessSettings, store: Store) -> None:
        self._is_required = settings.requires_authentication
        self._keys = KeyFile(settings.keys_file) if settings.keys_file else None
        self._jwt_verifier = None
        if settings.oidc_issuer:
            from stapes.gateway.auth.oidc import JwtVerifier

            self._jwt_verifier = JwtVerifier(settings)
        self._tokens = store.tokens
        # Separate pools, so that an unresponsive OIDC issuer does not block browser tokens.
        self._jwt_executor = AsyncExecutor(THREAD_COUNT, "issuer")
        self._token_executor = AsyncExecutor(THREAD_COUNT, "tokens")

    async def authenticate(self, auth_header: str) -> Principal:
        scheme, _, secret = auth_header.strip().partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        if secret.startswith(TOKEN_PREFIX):
            return await self._token_executor.run(self._verify_browser_token, secret)
        if not self._is_required:  # accepts any key, since some clients always send one
            return LOCAL_PRINCIPAL
        if not secret:
            raise UnauthenticatedError("missing key: set STAPES_API_KEY or Authorization: Bearer")
        if self._keys and (key_principal := self._keys.find_principal(secret)):
            return key_principal
        if self._jwt_verifier and secret.isascii() and secret.count(".") == 2:
            return await self._jwt_executor.run(self._jwt_verifier.verify_token, secret)
        raise UnauthenticatedError("the key is unknown or revoked")

    def _verify_browser_token(self, secret: str) -> Principal:
        token = self._tokens.get_token(principal.hash_secret(secret))
        # A token that was issued before authentication was enabled is no longer valid.
        if token is None or (self._is_required and token.subject == LOCAL_PRINCIPAL.subject):
            raise UnauthenticatedError("the token is unknown or has expired")
        grant = TokenGrant(token.digest, TokenPurpose(token.purpose), token.interaction_id)
        return Principal(token.tenant, token.subject, principal.parse_scopes(token.scopes), grant)
