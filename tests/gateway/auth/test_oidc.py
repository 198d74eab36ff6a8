import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from stapes.client import Client
from stapes.errors import UnauthenticatedError, UnavailableError
from stapes.gateway.auth.oidc import JwtVerifier
from stapes.gateway.auth.settings import AccessSettings
from tests.support.servers import HOST, embedded_only

pytest_plugins = ["tests.support.servers"]

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
}


class FakeOidcProvider(HTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), OidcRequestHandler)
        self.url, self.requested_paths, self.is_up = f"http://{HOST}:{self.server_port}", [], True
        self.published_keys = dict(KEYS)
        self.settings = {"oidc_issuer": self.url, "oidc_audience": "stapes"}

    def create_token(self, algorithm="RS256", key=None, key_id=None, **claims):
        defaults = {"iss": self.url, "aud": "stapes", "exp": time.time() + 3600, "sub": "u1"}
        defaults |= {"tenant": "north", "scope": "openid read stapes:transcribe"}
        claims = {name: value for name, value in (defaults | claims).items() if value is not None}
        key = None if algorithm == "none" else jwt.Key.load(key or KEYS[algorithm], algorithm)
        return jwt.encode(claims, key, algorithm, {"kid": key_id or algorithm})


class OidcRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        keys = [
            jwt.get_algorithm_by_name(id[:5]).to_jwk(key.public_key(), as_dict=True) | {"kid": id}
            for id, key in self.server.published_keys.items()
        ]
        document = (
            {"keys": keys} if self.path == "/keys" else {"jwks_uri": f"{self.server.url}/keys"}
        )
        self.send_response(200 if self.server.is_up else 503)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with FakeOidcProvider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def create_verifier(provider, **overrides):
    return JwtVerifier(AccessSettings(**provider.settings, **overrides))


@embedded_only
def test_jwt_sets_tenant_and_scopes_on_both_transports(start_replica, provider):
    server = start_replica(**provider.settings)
    caller = Client(server.endpoint.grpc_address, provider.create_token).access.caller()
    assert (caller.tenant, caller.subject, caller.scopes) == ("north", "oidc:u1", ["transcribe"])
    with server.endpoint.open_websocket("/transcribe", provider.create_token("ES256")) as socket:
        socket.send('{"config": {}}')
        assert "config" in json.loads(socket.recv())
    assert server.create_client().access.caller().subject == "key:ehr"
    assert provider.requested_paths == ["/.well-known/openid-configuration", "/keys"]


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"iss": "https://other.example.org"},
        {"iss": None},
        {"aud": "another service"},
        {"aud": None},
        {"exp": 1_000_000},
        {"exp": None},
        {"nbf": 2**33},
        {"sub": None},
        {"sub": "a\0b"},
        {"tenant": None},
        {"tenant": ["north", "south"]},
        {"algorithm": "none", "key_id": "RS256"},
        {"algorithm": "HS256", "key": "s" * 32, "key_id": "RS256"},
        {"algorithm": "RS512", "key": KEYS["RS256"], "key_id": "RS256"},
        {"algorithm": "ES256", "key": ec.generate_private_key(ec.SECP256R1())},
        {"algorithm": "ES256", "key_id": "RS256"},
        {"key_id": "ES256"},
        {"key_id": "unknown"},
    ],
    ids=lambda invalid_fields: "-".join(invalid_fields),
)
def test_invalid_jwt_is_rejected(provider, invalid_fields):
    with pytest.raises(UnauthenticatedError):
        create_verifier(provider).verify_token(provider.create_token(**invalid_fields))


def test_tenant_and_scope_claims_are_configurable(provider):
    verifier = create_verifier(
        provider, oidc_tenant="all", oidc_scope_claim="roles", oidc_scope_prefix="S."
    )
    caller = verifier.verify_token(provider.create_token(roles=["S.read", "S.admin", "delete"]))
    assert (caller.tenant, caller.scope_names) == ("all", ["read", "admin"])


def test_unknown_key_id_refreshes_jwks_only_after_cooldown(provider):
    verifier, key = create_verifier(provider), ec.generate_private_key(ec.SECP256R1())
    verifier.verify_token(provider.create_token())
    provider.published_keys["ES256-new"] = key
    verifier._jwks_client.cooldown_duration = 3600
    with pytest.raises(UnauthenticatedError):
        verifier.verify_token(provider.create_token("ES256", key, "ES256-new"))
    assert provider.requested_paths.count("/keys") == 1
    verifier._jwks_client.cooldown_duration = 0
    assert verifier.verify_token(provider.create_token("ES256", key, "ES256-new")).tenant == "north"


def test_issuer_outage_is_retryable_and_cached_keys_stay_valid(provider):
    verifier, provider.is_up = create_verifier(provider), False
    with pytest.raises(UnavailableError):
        verifier.verify_token(provider.create_token())
    provider.is_up = True
    verifier.verify_token(provider.create_token())
    provider.is_up = False
    assert verifier.verify_token(provider.create_token()).tenant == "north"
