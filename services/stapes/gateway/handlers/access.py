"""AccessService: the caller's identity, browser tokens and the audit log."""

from stapes.gateway.auth import tokens
from stapes.gateway.auth.request_context import RequestContext
from stapes.v1 import access_pb2 as pb


class AccessHandler:
    create_token = staticmethod(tokens.create_token)

    async def get_caller(
        self, context: RequestContext, request: pb.GetCallerRequest
    ) -> pb.GetCallerResponse:
        subject, scopes = context.principal.subject, context.principal.scope_names
        return pb.GetCallerResponse(tenant=context.tenant, subject=subject, scopes=scopes)

    async def list_audit_records(
        self, context: RequestContext, request: pb.ListAuditRecordsRequest
    ) -> pb.ListAuditRecordsResponse:
        return await context.executor.run(context.store.audit.list_records, context.tenant, request)
