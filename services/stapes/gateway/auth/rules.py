"""The authorization rule for each category of call."""

from collections.abc import Callable, Set
from dataclasses import dataclass

from stapes.gateway.auth.principal import Principal, Scope, TokenPurpose
from stapes.store.store import ResourceAttributes

RESUME_GRACE_SECONDS = 3600  # lets the owner fetch the last finals after a disconnect at the end


@dataclass(frozen=True, slots=True)
class AccessRule:
    scopes: Set[Scope]  # all are required
    is_audited: bool = False  # a denied call is always audited
    token_purpose: TokenPurpose | None = None  # the browser tokens that are accepted
    # When this holds, the owner of the interaction needs only the `transcribe` scope.
    owner_condition: Callable[[ResourceAttributes], bool] | None = None
    frees_space: bool = False  # if the disk is full, the audit record goes to the log instead
    creates_profile: bool = False  # the profile in the request need not exist

    def get_denial_reason(
        self, principal: Principal, id: str | None, resource: ResourceAttributes | None
    ) -> str | None:
        """Returns why `principal` is denied access to interaction `id`, or None if allowed."""
        if grant := principal.grant:
            is_granted = grant.purpose == self.token_purpose and id in (None, grant.interaction_id)
            if not is_granted:
                return f"the token is valid for one {grant.purpose} only"
        if not (missing_scopes := sorted(self.scopes - principal.scopes)):
            return None
        if self.owner_condition and Scope.TRANSCRIBE in principal.scopes:
            is_owner = resource and resource.owner == principal.subject
            # `resource` is None if `id` is unknown, which the caller reports as not found.
            if not resource or (is_owner and self.owner_condition(resource)):
                return None
        return f"the key lacks the scope {' and '.join(missing_scopes)}"


AUTHENTICATED = AccessRule(set())
TRANSCRIBE = AccessRule({Scope.TRANSCRIBE})
DICTATE = AccessRule({Scope.TRANSCRIBE}, token_purpose=TokenPurpose.DICTATION)
CONVERSE = AccessRule({Scope.TRANSCRIBE}, token_purpose=TokenPurpose.CONVERSATION)
READ = AccessRule({Scope.READ}, is_audited=True, token_purpose=TokenPurpose.READING)
LIST = AccessRule({Scope.READ}, is_audited=True)
ADMINISTER = AccessRule({Scope.ADMIN}, is_audited=True)
# Resuming replays stored text, so it requires `read`.
RESUME = AccessRule(
    {Scope.TRANSCRIBE, Scope.READ},
    is_audited=True,
    token_purpose=TokenPurpose.CONVERSATION,
    owner_condition=lambda resource: resource.seconds_since_end < RESUME_GRACE_SECONDS,
)
# The responses to cancel and enqueue contain the interaction's patient id and keyterms.
CONTROL_JOB = AccessRule(
    {Scope.TRANSCRIBE, Scope.READ}, is_audited=True, owner_condition=lambda _: True
)
DELETE = AccessRule(
    {Scope.DELETE}, is_audited=True, owner_condition=lambda r: r.is_temporary, frees_space=True
)
ACCESS_PROFILE = AccessRule({Scope.PROFILES}, is_audited=True)
SAVE_PROFILE = AccessRule({Scope.PROFILES}, is_audited=True, creates_profile=True)
DELETE_PROFILE = AccessRule({Scope.PROFILES}, is_audited=True, frees_space=True)
TEACH = AccessRule({Scope.TEACH}, is_audited=True)
