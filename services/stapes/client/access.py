"""Browser tokens and the audit trail."""

from collections.abc import AsyncGenerator, Generator

import grpc

from stapes.client.base import ServiceClient, wrap_async
from stapes.runtime.executors import iterate_in_thread
from stapes.v1 import access_pb2 as pb
from stapes.v1.access_pb2_grpc import AccessServiceStub


class AccessClient(ServiceClient):
    def __init__(self, channel: grpc.Channel, address: str) -> None:
        self._stub = AccessServiceStub(channel)
        self._address = address

    def caller(self) -> pb.GetCallerResponse:
        return self._call_rpc(self._stub.GetCaller, pb.GetCallerRequest())

    def token(
        self, purpose: str, interaction_id: str = "", seconds: int = 0
    ) -> pb.CreateTokenResponse:
        """Returns a new browser token for `purpose`: "dictation", "conversation" or "reading"."""
        request = pb.CreateTokenRequest(
            purpose=pb.CreateTokenRequest.Purpose.Value(f"PURPOSE_{purpose.upper()}"),
            interaction_id=interaction_id,
        )
        request.lifetime.FromSeconds(seconds)
        return self._call_rpc(self._stub.CreateToken, request)

    def audit(
        self, *, interaction_id: str = "", subject: str = "", page_size: int = 0
    ) -> Generator[pb.AuditRecord, None, None]:
        """Yields audit records, newest first, fetching pages on demand."""
        request = pb.ListAuditRecordsRequest(
            interaction_id=interaction_id, subject=subject, page_size=page_size
        )
        for page in self._iterate_pages(self._stub.ListAuditRecords, request):
            yield from page.records


class AsyncAccessClient:
    def __init__(self, blocking: AccessClient) -> None:
        self._blocking = blocking

    caller = wrap_async(AccessClient.caller)
    token = wrap_async(AccessClient.token)

    def audit(
        self, *, interaction_id: str = "", subject: str = ""
    ) -> AsyncGenerator[pb.AuditRecord, None]:
        records = self._blocking.audit(interaction_id=interaction_id, subject=subject)
        return iterate_in_thread(records)
