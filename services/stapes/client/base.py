"""Error translation, pagination and asyncio wrappers, shared by the service clients."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from stapes.runtime.grpc_status import translate_rpc_errors

P = ParamSpec("P")
T = TypeVar("T")


class ServiceClient:
    _address: str  # for error messages

    def _call_rpc(self, rpc: Callable[[Any], T], request: object) -> T:
        with translate_rpc_errors(self._address):
            return rpc(request)

    def _iterate_pages(self, rpc: Callable[[Any], T], request: Any) -> Generator[T, None, None]:
        while True:
            page: Any = self._call_rpc(rpc, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def wrap_async(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Returns an async method that runs `method` on `self._blocking` in a thread."""

    @wraps(method)
    async def call_in_thread(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._blocking, *args, **kwargs)

    return call_in_thread
