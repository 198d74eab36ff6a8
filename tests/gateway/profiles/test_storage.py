"""Profiles on a real server, with each database backend."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from stapes.client import (
    AsyncClient,
    ConflictError,
    InvalidInputError,
    NotFoundError,
    ProfileSettings,
)
from stapes.core.attachments import AttachmentCache, create_attachment
from stapes.errors import OverloadedError
from stapes.store.schema import profile_files
from stapes.store.store import Store
from stapes.v1.profile_pb2 import ListProfilesRequest, SaveProfileRequest
from tests.store.factories import TENANT
from tests.store.test_migrations import restore_version_1_store
from tests.support.servers import embedded_only

pytest_plugins = ["tests.support.servers"]

CORRECTION = "Start zorbatrel.", "Start Zorvatrel."


def test_migrated_version_1_database_stores_profiles(backend):
    restore_version_1_store(backend)
    profiles = backend.open_store().profiles
    saved = profiles.save_profile(
        TENANT, SaveProfileRequest(name="ward", settings={"language": "de"})
    )
    assert backend.open_store().profiles.get_profile(TENANT, "ward") == saved


def test_only_one_concurrent_save_per_etag_succeeds(admin_client):
    def try_save_profile(index, etag):
        try:
            return admin_client.profiles.save(
                "ward", ProfileSettings(keyterms=[{"text": f"t{index}"}]), etag
            )
        except ConflictError:
            return None

    etag = ""
    for _ in ("created", "updated"):
        with ThreadPoolExecutor(6) as pool:
            [winner] = filter(None, pool.map(try_save_profile, range(6), [etag] * 6))
        assert admin_client.profiles.get("ward") == winner
        etag, stale_etag = winner.etag, etag
    with pytest.raises(ConflictError):
        admin_client.profiles.delete("ward", stale_etag)
    admin_client.profiles.delete("ward", etag)
    with pytest.raises(NotFoundError):
        admin_client.profiles.save("ward", ProfileSettings(), etag)


def test_concurrent_teach_and_save_lose_no_updates(admin_client):
    etag, terms = admin_client.profiles.save("ward").etag, ["Zorvatrel", "Quillmoor", "Kaltherix"]
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(lambda term: admin_client.profiles.teach("ward", [(f"{term}e", term)]), terms)
        )
    saved = admin_client.profiles.save("ward", ProfileSettings(language="en-GB"), etag)
    assert {term.text for term in saved.learned} == set(terms)


def test_shared_file_is_stored_once_and_deleted_with_last_profile(
    backend, server, build_model_file
):
    def count_files():
        with backend.create_engine().connect() as db:
            return db.scalar(select(func.count()).select_from(profile_files))

    tenant_profiles, other_profiles = (
        server.create_client().profiles,
        server.create_client(tenant="other").profiles,
    )
    for profiles, name in ((tenant_profiles, "a"), (tenant_profiles, "b"), (other_profiles, "a")):
        profiles.save(name)
        assert profiles.upload_language_model(name, build_model_file()).language == "en"
    assert count_files() == 2
    tenant_profiles.delete("a")
    assert (
        server.store.profiles.load_profile(TENANT, "b").models.language_model.data
        == build_model_file()
    )
    assert not tenant_profiles.forget("b", language_model=True).HasField("language_model")
    assert count_files() == 1
    assert other_profiles.get("a").language_model.size_bytes == len(build_model_file())


def test_list_returns_each_profile_once_without_settings(admin_client, store):
    names = ["a", "a-b", "a.b", "ab", "b"]
    for name in names:
        admin_client.profiles.save(name, ProfileSettings(language="de"))
    request, listed = ListProfilesRequest(page_size=2), []
    for _ in range(3):
        page = store.profiles.list_profiles(TENANT, request)
        listed, request.page_token = [*listed, *page.profiles], page.next_page_token
    assert (sorted(profile.name for profile in listed), request.page_token) == (names, "")
    assert not [profile for profile in listed if profile.HasField("settings")]
    with pytest.raises(NotFoundError):
        admin_client.profiles.get("a\0")


def test_tenant_quotas_reject_writes_without_side_effects(backend):
    limits = {"tenant_profiles": 1, "tenant_profile_megabytes": 1}
    with Store(backend.build_settings().model_copy(update=limits)) as store:
        saved = store.profiles.save_profile(TENANT, SaveProfileRequest(name="a"))
        store.profiles.save_profile("other", SaveProfileRequest(name="a"))
        with pytest.raises(OverloadedError, match="1 profiles"):
            store.profiles.save_profile(TENANT, SaveProfileRequest(name="b"))
        file = create_attachment(bytes(2 << 20))
        with pytest.raises(OverloadedError, match="1 MB"):
            store.profiles.update_profile(
                TENANT,
                "a",
                lambda profile: setattr(profile.language_model, "sha256", file.digest),
                file,
            )
        assert store.profiles.get_profile(TENANT, "a") == saved
        assert not store.profiles.has_profile(TENANT, "b")


@embedded_only
def test_taught_text_is_not_stored_and_removed_terms_are_erased(backend, admin_client):
    def is_on_disk(text):
        return any(
            text in f.read_bytes() for f in backend.build_settings().data_dir.glob("stapes.db*")
        )

    admin_client.profiles.save("ward")
    admin_client.profiles.teach(
        "ward", [tuple(f"Her zebra bit her. {text}" for text in CORRECTION)]
    )
    assert is_on_disk(b"Zorvatrel")
    assert not is_on_disk(b"zebra")
    with pytest.raises(NotFoundError, match=r"terms\[1\]"):
        admin_client.profiles.forget("ward", ["Zorvatrel", "other"])
    assert not admin_client.profiles.forget("ward", ["zorvatrel"]).learned
    assert not is_on_disk(b"Zorvatrel")


@embedded_only
@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("Dr Who", {}, "name must be"),
        ("", {}, "name must be"),
        ("a", {"language": "klingon"}, "settings: language"),
        ("a", {"keyterms": [{"text": "?"}]}, r"keyterms\[0\]"),
        ("a", {"keyterms": [{"text": "x"}] * 9801}, "limit is 9,800"),
        ("a", {"formatting": {"text_before": "x"}}, "text_before"),
        ("a", {"correction": {"llm": True}}, "llm is not configured"),
        ("a", {"commands": {"commands": [{"id": "x"}]}}, r"commands\[0\]"),
    ],
)
def test_invalid_settings_are_rejected(admin_client, name, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        admin_client.profiles.save(name, ProfileSettings(**fields))
    assert not list(admin_client.profiles.list())


@embedded_only
def test_invalid_file_leaves_language_model_unchanged(admin_client, build_model_file, tmp_path):
    admin_client.profiles.save("ward")
    stored = admin_client.profiles.upload_language_model("ward", build_model_file())
    for file, message in (
        (build_model_file()[:-9], "corrupt"),
        (tmp_path / "absent", "cannot read"),
    ):
        with pytest.raises(InvalidInputError, match=message):
            admin_client.profiles.upload_language_model("ward", file)
    assert admin_client.profiles.get("ward").language_model == stored


@embedded_only
def test_rest_api_serves_profile_methods(server, build_model_file):
    with server.endpoint.open_http_client(server.create_key()) as http_client:
        save_response = http_client.post(
            "/profiles/ward", json={"settings": {"formatting": {"dates": "DATES_ISO"}}}
        )
        assert http_client.post("/profiles/ward", json={}).status_code == 409
        assert http_client.post("/profiles/ward", json={"name": "other"}).status_code == 400
        correction = dict(zip(("written", "corrected"), CORRECTION, strict=True))
        teach_response = http_client.post(
            "/profiles/ward/corrections", json={"corrections": [correction]}
        )
        assert teach_response.json()["lessons"][0]["outcome"] == "OUTCOME_LEARNED"
        assert http_client.post(
            "/profiles/ward/language-model", content=build_model_file()
        ).is_success
        profile = http_client.post("/profiles/ward/forget", json={"allTerms": True}).json()[
            "profile"
        ]
        assert (profile["learned"], profile["languageModel"]["language"]) == ([], "en")
        assert profile["etag"] == save_response.json()["profile"]["etag"]
        format_request = {"text": "february third twenty twenty five", "profile": "ward"}
        assert (
            http_client.post("/format", json=format_request).json()["transcript"]["text"]
            == "2025-02-03"
        )
        assert [profile["name"] for profile in http_client.get("/profiles").json()["profiles"]] == [
            "ward"
        ]
        assert http_client.delete("/profiles/ward").is_success
        assert http_client.get("/profiles/ward").status_code == 404


@embedded_only
async def test_async_client_serves_profile_methods(server, build_model_file):
    async with AsyncClient(server.endpoint.grpc_address, server.create_key()) as client:
        await client.profiles.save("ward")
        await client.profiles.teach("ward", [CORRECTION])
        await client.profiles.upload_language_model("ward", build_model_file())
        assert (await client.profiles.get("ward")).learned[0].text == "Zorvatrel"
        assert not (await client.profiles.forget("ward", all_terms=True)).learned
        await client.profiles.delete("ward")
        assert await client.profiles.list() == []


def test_attachment_cache_is_bounded():
    cache, fetched = AttachmentCache(max_bytes=20), []
    for digest in "abacab":
        cache.get_attachment(digest, lambda digest=digest: fetched.append(digest) or bytes(10))
    assert fetched == list("abcb")
