"""Per-tenant limits on call rate and concurrent streams, enforced on each replica."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stapes.errors import OverloadedError
from stapes.gateway.auth.settings import AccessSettings, Quota


class TenantQuotas:
    def __init__(self, settings: AccessSettings, now: Callable[[], float] = time.monotonic) -> None:
        self._default_quota = Quota(
            streams=settings.tenant_streams, calls_per_minute=settings.tenant_calls_per_minute
        )
        self._overrides = {
            tenant: self._default_quota.model_copy(update=quota.model_dump(exclude_unset=True))
            for tenant, quota in (settings.tenant_quotas or {}).items()
        }
        self._now = now
        self._stream_counts: Counter[str] = Counter()
        self._bucket_empty_times: dict[str, float] = {}

    def count_call(self, tenant: str) -> None:
        """Adds a call to `tenant`'s leaky bucket. Raises OverloadedError on bucket overflow."""
        if limit := self._overrides.get(tenant, self._default_quota).calls_per_minute:
            now = self._now()
            backlog_seconds = max(self._bucket_empty_times.get(tenant, now) - now, 0) + 60 / limit
            if round(backlog_seconds, 6) > 60:
                raise OverloadedError(f"the tenant exceeds its quota of {limit} calls per minute")
            self._bucket_empty_times[tenant] = now + backlog_seconds

    @contextmanager
    def acquire_stream(self, tenant: str) -> Iterator[None]:
        limit = self._overrides.get(tenant, self._default_quota).streams
        if limit and self._stream_counts[tenant] >= limit:
            raise OverloadedError(f"the tenant is at its quota of {limit} streams")
        self._stream_counts[tenant] += 1
        try:
            yield
        finally:
            self._stream_counts[tenant] -= 1
