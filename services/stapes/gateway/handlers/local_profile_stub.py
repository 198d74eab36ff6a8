"""An in-process ProfileService stub that uses the local store and the default tenant."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from stapes.core.async_streams import Stream
from stapes.gateway.auth.authenticator import LOCAL_PRINCIPAL
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.gateway.dispatcher import AuthenticatedCall
from stapes.gateway.routes import build_methods
from stapes.runtime.executors import open_serial_executor
from stapes.store.local import open_local_store


class LocalProfileStub:
    def __init__(self, backend: Backend) -> None:
        self._methods = build_methods(backend)

    def __getattr__(self, method_name: str) -> Callable[[Any], Any]:
        return partial(self._call_method, method_name)

    def _call_method(self, method: str, request: Any) -> Any:
        request = _stream_requests(request) if isinstance(request, Iterator) else request
        with open_local_store() as store, open_serial_executor() as executor:
            context = RequestContext(LOCAL_PRINCIPAL, method, "", store, executor)
            call = AuthenticatedCall(f"/stapes.v1.ProfileService/{method}", self._methods, context)
            return asyncio.run(call.get_response(request))


async def _stream_requests(requests: Iterator[Any]) -> Stream[Any]:
    for request in requests:
        yield request
