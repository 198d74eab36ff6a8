"""Verifies JWTs from an OpenID Connect issuer."""

import ssl
from functools import cached_property

import httpx
import jwt

from stapes.errors import InvalidInputError, UnauthenticatedError, UnavailableError
from stapes.gateway.auth.principal import NAME_PATTERN, Principal, Scope
from stapes.gateway.auth.settings import AccessSettings, validate_secure_url

CLOCK_SKEW_SECONDS = 30
FETCH_TIMEOUT_SECONDS = 5
JWKS_CACHE_SECONDS = 600  # an unknown key id triggers an earlier refresh
MAX_SUBJECT_CHARACTERS = 255


class JwtVerifier:
    """Verifies JWTs. `verify_token` blocks while it fetches the issuer's signing keys."""

    def __init__(self, settings: AccessSettings) -> None:
        self._settings = settings
        try:
            self._ssl_context = ssl.create_default_context(cafile=settings.oidc_ca_file)
        except OSError:
            raise InvalidInputError("STAPES_OIDC_CA_FILE is not a PEM certificate file") from None

    def verify_token(self, token: str) -> Principal:
        settings = self._settings
        try:
            claims = jwt.decode(
                token,
                self._get_signing_key(jwt.get_unverified_header(token).get("kid", "")),
                settings.oidc_algorithms,
                options={"require": ["exp", "sub"]},
                audience=settings.oidc_audience,
                issuer=settings.oidc_issuer,
                leeway=CLOCK_SKEW_SECONDS,
            )
        except jwt.PyJWTError as error:
            raise UnauthenticatedError(f"the JWT is invalid: {type(error).__name__}") from None
        tenant = settings.oidc_tenant or claims.get(settings.oidc_tenant_claim)
        if not (isinstance(tenant, str) and NAME_PATTERN.fullmatch(tenant)):
            raise UnauthenticatedError(f"invalid tenant in JWT claim {settings.oidc_tenant_claim}")
        subject = claims["sub"]
        if not (0 < len(subject) <= MAX_SUBJECT_CHARACTERS and subject.isprintable()):
            raise UnauthenticatedError("the JWT's sub must be 1 to 255 printable characters")
        scope_claim = claims.get(settings.oidc_scope_claim)
        names = scope_claim if isinstance(scope_claim, list) else str(scope_claim).split()
        scopes = frozenset(scope for scope in Scope if settings.oidc_scope_prefix + scope in names)
        return Principal(tenant, f"oidc:{subject}", scopes)

    def _get_signing_key(self, key_id: str) -> jwt.PyJWK:
        try:
            return self._jwks_client.get_signing_key(key_id)
        except (jwt.PyJWKClientConnectionError, httpx.HTTPError, OSError, KeyError, ValueError):
            raise UnavailableError("the OIDC issuer's keys cannot be fetched") from None

    @cached_property
    def _jwks_client(self) -> jwt.PyJWKClient:
        return jwt.PyJWKClient(
            self._settings.oidc_jwks_url or self._discover_jwks_url(),
            lifespan=JWKS_CACHE_SECONDS,
            timeout=FETCH_TIMEOUT_SECONDS,
            ssl_context=self._ssl_context,
        )

    def _discover_jwks_url(self) -> str:
        url = f"{str(self._settings.oidc_issuer).rstrip('/')}/.well-known/openid-configuration"
        response = httpx.get(url, verify=self._ssl_context, timeout=FETCH_TIMEOUT_SECONDS)
        return validate_secure_url(response.raise_for_status().json()["jwks_uri"])
