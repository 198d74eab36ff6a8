"""Blocks cross-site browser requests with Host and Origin checks, CORS and security headers."""

from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from stapes.errors import PermissionDeniedError
from stapes.gateway.auth.settings import AccessSettings, parse_hostname
from stapes.runtime.tls import is_loopback

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; media-src 'self' blob:; worker-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "Stapes",
    "Vary": "Origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True, slots=True)
class OriginPolicy:
    settings: AccessSettings
    is_local: bool  # the server listens on a loopback address

    def check_host(self, request: web.Request) -> None:
        # Rejecting an unlisted Host header prevents DNS rebinding to 127.0.0.1.
        if not (self.is_local or self.settings.http_hosts):
            return  # authentication is required, and it uses no cookies that a site could reuse
        with suppress(ValueError):
            name = parse_hostname(request.headers.get("Host", ""))
            if is_loopback(name) or name in self.settings.http_hosts:
                return
        raise PermissionDeniedError("the Host header is not allowed: see STAPES_HTTP_HOSTS")

    def check_origin(self, request: web.Request) -> None:
        if (origin := request.headers.get("Origin")) is None:
            # Links, images and media elements send no Origin header.
            is_allowed = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        else:
            is_same_origin = origin.partition("://")[2] == request.host.lower()
            is_allowed = is_same_origin or origin in self.settings.http_origins
        if not is_allowed:
            raise PermissionDeniedError("cross-site request denied: see STAPES_HTTP_ORIGINS")

    async def serve_preflight(self, request: web.Request) -> web.Response:
        self.check_origin(request)
        header_names = request.headers.get("Access-Control-Request-Headers", "")
        headers = {
            "Access-Control-Allow-Headers": header_names if header_names.isascii() else "",
            "Access-Control-Allow-Methods": "GET, POST, DELETE",
            "Access-Control-Max-Age": "600",
        }
        return web.Response(status=204, headers=headers)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(SECURITY_HEADERS)
        if (origin := request.headers.get("Origin", "")) in self.settings.http_origins:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Content-Range"
