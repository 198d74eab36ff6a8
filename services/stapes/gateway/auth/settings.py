"""Access control settings. Each field is also a `STAPES_*` environment variable."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, Json, PositiveInt
from pydantic_settings import BaseSettings, NoDecode

from stapes.gateway.auth.principal import NAME_PATTERN
from stapes.runtime.settings import Settings
from stapes.runtime.tls import is_loopback

T = TypeVar("T")
# HMAC is excluded: it would let anyone sign tokens with the issuer's public key.
JwtAlgorithm = Literal[
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"
]


def _split_delimited_list(raw_setting: object) -> object:
    return raw_setting.replace(",", " ").split() if isinstance(raw_setting, str) else raw_setting


def validate_secure_url(url: str) -> str:
    parts = urlsplit(url)
    is_local_http = parts.scheme == "http" and is_loopback(parts.hostname or "")
    if parts.scheme != "https" and not is_local_http:
        raise ValueError("must be an https:// URL, unless the host is loopback")
    return url


def _normalize_origin(url: str) -> str:
    """Returns `url` as a browser serializes it in the Origin header."""
    parts = urlsplit(url.lower())
    port = {"https": ":443", "http": ":80"}.get(parts.scheme)
    if not port or not parts.hostname or parts.path.strip("/") or "*" in url:
        raise ValueError("expected an origin with no path, such as https://ehr.example.org")
    return f"{parts.scheme}://{parts.netloc.removesuffix(port)}"


def parse_hostname(host: str) -> str:
    """Returns the lowercase host name in `host`, without scheme or port, or "" if absent."""
    return urlsplit(f"//{host.rpartition('//')[2]}").hostname or ""


DelimitedList = Annotated[tuple[T, ...], NoDecode, BeforeValidator(_split_delimited_list)]
SecureUrl = Annotated[str, AfterValidator(validate_secure_url)]


class Quota(BaseModel, extra="forbid", frozen=True):
    streams: PositiveInt | None = None
    calls_per_minute: PositiveInt | None = None


class AccessSettings(BaseSettings):
    model_config = Settings.model_config

    tls_dir: Path | None = None  # contains tls.crt and tls.key
    tls_by_proxy: bool = False
    keys_file: Path | None = None  # from `stapes keys`
    oidc_issuer: SecureUrl | None = None
    oidc_audience: str | None = None
    oidc_jwks_url: SecureUrl | None = None  # default: `jwks_uri` in the discovery document
    oidc_ca_file: Path | None = None
    oidc_algorithms: DelimitedList[JwtAlgorithm] = ("RS256", "ES256")
    # If set, the tenant of every JWT, instead of the claim below.
    oidc_tenant: str | None = Field(default=None, pattern=f"^{NAME_PATTERN.pattern}$")
    oidc_tenant_claim: str = "tenant"
    oidc_scope_claim: str = "scope"
    oidc_scope_prefix: str = "stapes:"
    # For each tenant, on each replica. Default: no limit.
    tenant_streams: PositiveInt | None = None
    tenant_calls_per_minute: PositiveInt | None = None
    tenant_quotas: Annotated[Json[dict[str, Quota]] | None, NoDecode] = None  # overrides by tenant
    http_origins: DelimitedList[Annotated[str, AfterValidator(_normalize_origin)]] = ()
    http_hosts: DelimitedList[Annotated[str, AfterValidator(parse_hostname)]] = ()

    @property
    def requires_authentication(self) -> bool:
        return bool(self.keys_file or self.oidc_issuer)
