"""The context of one authenticated call, which authorizes the call and writes audit records."""

from dataclasses import dataclass

import structlog

from stapes.errors import NotFoundError, PermissionDeniedError, StapesError, StorageFullError
from stapes.gateway.auth.principal import Principal
from stapes.gateway.auth.rules import AccessRule
from stapes.protocol.loaded_profile import PROFILE_NOT_FOUND_MESSAGE, LoadedProfile
from stapes.runtime.executors import AsyncExecutor
from stapes.store.profiles import PROFILE_NAME_PATTERN
from stapes.store.store import Store
from stapes.v1.access_pb2 import AuditRecord

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class RequestContext:
    principal: Principal
    method_name: str
    peer: str
    store: Store
    executor: AsyncExecutor

    @property
    def tenant(self) -> str:
        return self.principal.tenant

    def load_profile(self, profile_name: str) -> LoadedProfile:
        return self.store.profiles.load_profile(self.tenant, profile_name)  # blocks on the database

    async def authorize(
        self, rule: AccessRule, id: str | None = None, profile: str | None = None
    ) -> None:
        """Raises if `rule` denies the call, `id` or `profile` is unknown, or auditing fails."""
        error = await self._evaluate_rule(rule, id)
        can_create = rule.creates_profile and not error
        if profile is not None and not await self._is_valid_profile_name(profile, can_create):
            profile = None  # arbitrary client text must not reach the audit trail
            if not (error or rule.creates_profile):
                error = NotFoundError(PROFILE_NOT_FOUND_MESSAGE)
        record = AuditRecord(
            subject=self.principal.subject,
            by_token=self.principal.grant is not None,
            peer=self.peer,
            method=self.method_name,
            interaction_id=id or "",
            outcome=_get_audit_outcome(error),
            profile=profile or "",
        )
        try:
            if rule.is_audited or error:
                await self.executor.run(self.store.audit.add_record, self.tenant, record)
        except StorageFullError:
            if error or not rule.frees_space:
                raise
            fields = {"tenant": self.tenant, "subject": self.principal.subject, "peer": self.peer}
            log.warning("disk full, deletion audit record not stored", interaction_id=id, **fields)
        if error:
            raise error

    async def consume_token(self) -> None:
        """Consumes the caller's browser token, if any. Raises PermissionDeniedError on reuse."""
        grant = self.principal.grant
        if grant and not await self.executor.run(self.store.tokens.consume_token, grant.digest):
            raise PermissionDeniedError(f"the token's {grant.purpose} has already been started")

    async def _is_valid_profile_name(self, profile_name: str, can_create: bool) -> bool:
        if can_create:
            return bool(PROFILE_NAME_PATTERN.fullmatch(profile_name))
        return await self.executor.run(self.store.profiles.has_profile, self.tenant, profile_name)

    async def _evaluate_rule(self, rule: AccessRule, id: str | None) -> StapesError | None:
        """Returns an error if `rule` denies the call or `id` is unknown, and otherwise None."""
        resource, not_found_error = None, None
        try:
            if id is not None:
                resource = await self.executor.run(self.store.get_attributes, self.tenant, id)
        except NotFoundError as error:
            not_found_error = error
        reason = rule.get_denial_reason(self.principal, id, resource)
        return PermissionDeniedError(reason) if reason else not_found_error


def _get_audit_outcome(error: StapesError | None) -> AuditRecord.Outcome.ValueType:
    if isinstance(error, NotFoundError):
        return AuditRecord.OUTCOME_NOT_FOUND
    return AuditRecord.OUTCOME_DENIED if error else AuditRecord.OUTCOME_ALLOWED
