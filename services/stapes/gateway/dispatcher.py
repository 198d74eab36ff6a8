"""Applies authentication, quotas, authorization and auditing to every gRPC and HTTP call."""

from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import structlog

from stapes.core.async_streams import Stream
from stapes.errors import PermissionDeniedError, UnauthenticatedError
from stapes.gateway.auth.authenticator import Authenticator
from stapes.gateway.auth.quotas import TenantQuotas
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.routes import Method
from stapes.runtime.executors import AsyncExecutor
from stapes.runtime.telemetry.tracing import trace_call
from stapes.store.store import Store

THREAD_COUNT = 8
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class AuthenticatedCall:
    """A call that passed authentication and quota checks, but is not yet authorized."""

    rpc_name: str
    methods: Mapping[str, Method]
    context: RequestContext

    async def get_response(self, request: Any) -> Any:
        return await cast(Awaitable[Any], await self._invoke_handler(request))

    async def stream_responses(self, request: Any) -> Stream[Any]:
        async with aclosing(cast(Stream[Any], await self._invoke_handler(request))) as responses:
            async for response in responses:
                yield response

    async def _invoke_handler(self, request: object) -> Awaitable[Any] | Stream[Any]:
        method = self.methods[self.rpc_name]
        interaction_id, profile_name = getattr(request, "id", None), getattr(request, "name", None)
        await self.context.authorize(method.rule, interaction_id, profile_name)
        return method.handler(self.context, request)


class RequestDispatcher:
    def __init__(self, methods: Mapping[str, Method], store: Store, access: AccessSettings) -> None:
        self.methods = methods
        self._store = store
        self._authenticator = Authenticator(access, store)
        self._quotas = TenantQuotas(access)
        self._executor = AsyncExecutor(THREAD_COUNT, "access")

    @asynccontextmanager
    async def admit_call(
        self, rpc_name: str, metadata: Mapping[str, Any], peer: str
    ) -> AsyncIterator[AuthenticatedCall]:
        """Yields an `AuthenticatedCall` if `metadata` is authenticated and quotas allow it."""
        with trace_call(rpc_name, metadata.items()):
            authorization = metadata.get("authorization", "")  # keys are lowercase
            try:
                principal = await self._authenticator.authenticate(authorization)
            except UnauthenticatedError as error:
                # Not audited: there is no tenant, and anonymous callers could fill the disk.
                log.warning("authentication failed", method=rpc_name, peer=peer, cause=str(error))
                raise
            if (method := self.methods.get(rpc_name)) is None:
                raise PermissionDeniedError(f"no authorization rule is defined for {rpc_name}")
            self._quotas.count_call(tenant := principal.tenant)
            method_name = rpc_name.rpartition("/")[2]
            context = RequestContext(principal, method_name, peer, self._store, self._executor)
            with self._quotas.acquire_stream(tenant) if method.is_stream else nullcontext():
                yield AuthenticatedCall(rpc_name, self.methods, context)
