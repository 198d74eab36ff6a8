"""Profiles and their model files. Every query filters by tenant."""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from stapes import errors
from stapes.core.attachments import Attachment, AttachmentCache
from stapes.core.stream_config import ProfileModels
from stapes.protocol.loaded_profile import PROFILE_NOT_FOUND_MESSAGE, LoadedProfile
from stapes.store.pagination import INVALID_PAGE_TOKEN_MESSAGE, clamp_page_size
from stapes.store.record import Storage
from stapes.store.schema import profile_files, profiles
from stapes.store.settings import StoreSettings
from stapes.v1 import profile_pb2 as pb

PROFILE_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_.@-]{0,99}")
FILE_FIELDS = ("language_model", "adaptation")  # both Profile fields and column names
STALE_ETAG_MESSAGE = "the profile has changed since it was read: read it again for the current etag"
EXISTS_MESSAGE = "the profile already exists: etag is required"
ProfileEdit = Callable[[pb.Profile], object]


class ProfileStore:
    def __init__(self, storage: Storage, settings: StoreSettings) -> None:
        self._database = storage.database
        self._now = storage.now
        self._settings = settings
        self._cache = AttachmentCache()

    def has_profile(self, tenant: str, name: str) -> bool:
        with self._database.begin_read() as db:
            return bool(db.scalar(select(profiles.c.name).where(_build_name_filter(tenant, name))))

    def get_profile(self, tenant: str, name: str) -> pb.Profile:
        with self._database.begin_read() as db:
            return _get_profile(db, tenant, name)

    def load_profile(self, tenant: str, name: str) -> LoadedProfile:
        while True:
            profile = self.get_profile(tenant, name)
            digests = (getattr(profile, key).sha256 for key in FILE_FIELDS)
            with suppress(errors.ConflictError):  # a file was replaced after the profile was read
                files = (self._get_attachment(tenant, digest) for digest in digests)
                return LoadedProfile(profile, ProfileModels(*files))
            if self.get_profile(tenant, name) == profile:
                raise errors.StorageError("a file of the profile is missing from the database")

    def list_profiles(
        self, tenant: str, request: pb.ListProfilesRequest
    ) -> pb.ListProfilesResponse:
        if request.page_token and not PROFILE_NAME_PATTERN.fullmatch(request.page_token):
            raise errors.InvalidInputError(INVALID_PAGE_TOKEN_MESSAGE)
        columns, size = profiles.c, clamp_page_size(request.page_size)
        is_after = (columns.tenant == tenant) & (columns.name > request.page_token)
        query = select(columns.summary).where(is_after).order_by(columns.name).limit(size + 1)
        with self._database.begin_read() as db:
            page = [pb.Profile.FromString(summary) for summary in db.scalars(query)]
        token = page[-2].name if page[size:] else ""
        return pb.ListProfilesResponse(profiles=page[:size], next_page_token=token)

    def save_profile(self, tenant: str, request: pb.SaveProfileRequest) -> pb.Profile:
        if not PROFILE_NAME_PATTERN.fullmatch(request.name):
            raise errors.InvalidInputError(
                "name must be up to 100 lower-case letters, digits and _.@-, "
                "and start with a letter or digit"
            )
        with self._database.begin_exclusive_write(tenant) as db:
            stored = (_get_profile if request.etag else _find_profile)(db, tenant, request.name)
            profile = stored or pb.Profile(name=request.name)
            if profile.etag != request.etag:
                raise errors.ConflictError(STALE_ETAG_MESSAGE if request.etag else EXISTS_MESSAGE)
            profile.etag = secrets.token_hex(8)
            profile.settings.CopyFrom(request.settings)
            self._write_profile(db, tenant, profile)
        return profile

    def update_profile(
        self, tenant: str, name: str, edit: ProfileEdit, file: Attachment | None = None
    ) -> pb.Profile:
        """Applies `edit` to profile `name`, stores any `file`, and returns the saved profile."""
        with self._database.begin_exclusive_write(tenant) as db:
            edit(profile := _get_profile(db, tenant, name))
            self._write_profile(db, tenant, profile, file)
        self._truncate_wal()
        return profile

    def delete_profile(self, tenant: str, name: str, etag: str = "") -> None:
        with self._database.begin_exclusive_write(tenant) as db:
            if etag not in ("", _get_profile(db, tenant, name).etag):
                raise errors.ConflictError(STALE_ETAG_MESSAGE)
            db.execute(delete(profiles).where(_build_name_filter(tenant, name)))
            _delete_unused_files(db, tenant)
        self._truncate_wal()

    def _write_profile(
        self, db: Connection, tenant: str, profile: pb.Profile, file: Attachment | None = None
    ) -> None:
        initial_count, initial_size = _get_quota_usage(db, tenant)
        profile.update_time.FromNanoseconds(self._now())
        content = pb.Profile(settings=profile.settings, learned=profile.learned).SerializeToString()
        summary = pb.Profile.FromString(profile.SerializeToString())
        summary.ClearField("settings")
        summary.ClearField("learned")
        row = {"summary": summary.SerializeToString(), "content": content, "size": len(content)}
        row |= {key: getattr(profile, key).sha256 for key in FILE_FIELDS}
        db.execute(delete(profiles).where(_build_name_filter(tenant, profile.name)))
        db.execute(insert(profiles).values(tenant=tenant, name=profile.name, **row))
        size_query = select(profile_files.c.size).filter_by(tenant=tenant)
        if file and not db.scalar(size_query.filter_by(digest=file.digest)):
            values = {"digest": file.digest, "size": len(file.data), "data": file.data}
            db.execute(insert(profile_files).values(tenant=tenant, **values))
        _delete_unused_files(db, tenant)
        count, size = _get_quota_usage(db, tenant)
        max_count, max_mb = self._settings.tenant_profiles, self._settings.tenant_profile_megabytes
        # A tenant whose quota was lowered can still make its profiles smaller.
        if count > max(max_count, initial_count):
            raise errors.OverloadedError(f"the tenant is at its quota of {max_count:,} profiles")
        if size > max(max_mb << 20, initial_size):
            raise errors.OverloadedError(f"the tenant is at its quota of {max_mb:,} MB of profiles")

    def _get_attachment(self, tenant: str, digest: str) -> Attachment | None:
        return (
            self._cache.get_attachment(digest, partial(self._read_file, tenant, digest))
            if digest
            else None
        )

    def _read_file(self, tenant: str, digest: str) -> bytes:
        query = select(profile_files.c.data).filter_by(tenant=tenant, digest=digest)
        with self._database.begin_read() as db:
            data: bytes | None = db.scalar(query)
        if data is None:
            raise errors.ConflictError("the profile's file was replaced concurrently")
        return data

    def _truncate_wal(self) -> None:
        with suppress(errors.StorageError):  # the change is committed, and the next sweep retries
            self._database.truncate_wal()


def _build_name_filter(tenant: str, name: str) -> ColumnElement[bool]:
    # An invalid name matches no row. It is not sent, since PostgreSQL rejects some strings.
    safe_name = name if PROFILE_NAME_PATTERN.fullmatch(name) else ""
    return (profiles.c.tenant == tenant) & (profiles.c.name == safe_name)


def _find_profile(db: Connection, tenant: str, name: str) -> pb.Profile | None:
    query = select(profiles.c.summary, profiles.c.content).where(_build_name_filter(tenant, name))
    row = db.execute(query).first()
    return pb.Profile.FromString(row.summary + row.content) if row else None


def _get_profile(db: Connection, tenant: str, name: str) -> pb.Profile:
    if (profile := _find_profile(db, tenant, name)) is None:
        raise errors.NotFoundError(PROFILE_NOT_FOUND_MESSAGE)
    return profile


def _delete_unused_files(db: Connection, tenant: str) -> None:
    queries = (select(profiles.c[name]).where(profiles.c.tenant == tenant) for name in FILE_FIELDS)
    is_unused = (profile_files.c.digest.not_in(query) for query in queries)
    db.execute(delete(profile_files).where(profile_files.c.tenant == tenant, *is_unused))


def _get_quota_usage(db: Connection, tenant: str) -> tuple[int, int]:
    """Returns `tenant`'s profile count, and the total bytes of its profiles and their files."""
    (count, content_bytes), (_, file_bytes) = (
        db.execute(select(func.count(), func.sum(t.c.size)).where(t.c.tenant == tenant)).one()
        for t in (profiles, profile_files)
    )
    return count, int(content_bytes or 0) + int(file_bytes or 0)
