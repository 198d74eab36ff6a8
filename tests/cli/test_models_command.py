"""Tests of `stapes models`, and of the program's start-up."""


def test_list_prints_roles_of_each_model(run, tmp_path):
    env = {"STAPES_MODEL": "a", "STAPES_CONVERSATION_MODEL": "a", "STAPES_SECOND_OPINION": "b"}
    status, stdout, _ = run("models", env=env | {"STAPES_CACHE_DIR": str(tmp_path)})
    assert status == 0
    assert stdout == "a\tdictation, conversation\tnot fetched\nb\tsecond opinion\tnot fetched\n"


def test_fetch_of_cached_model_succeeds_offline(run, settings, model, lexicon):
    status, stdout, errors = run("models", "fetch", settings.model, env={"HF_HUB_OFFLINE": "1"})
    assert (status, errors) == (0, [])
    assert stdout.startswith(f"{settings.model}\t{settings.cache_dir}")


def test_fetch_rejects_directory_without_config(run, tmp_path):
    result = run("models", "fetch", tmp_path, env={"STAPES_CACHE_DIR": str(tmp_path / "cache")})
    assert result == (1, "", [f"stapes: model {tmp_path} has no config.json"])


def test_invalid_setting_error_names_variable(run):
    status, _, [error] = run("models", env={"STAPES_THREADS": "0"})
    assert status == 1
    assert error.startswith("stapes: STAPES_THREADS: ")


def test_help_imports_no_slow_dependency(run):
    status, stdout, imports = run("dictate", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.rpartition("|")[2].strip() for line in imports}
    assert status == 0
    assert "--keyterms" in stdout
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "av", "grpc", "onnxruntime", "torch", "sqlalchemy"}
