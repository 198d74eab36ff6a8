"""Runs the pods of the default values, which disable Triton."""

from pathlib import Path

import pytest

from tests.deploy.pods import start_pods
from tests.deploy.release import OFFLINE_MODEL_VALUES
from tests.support.audio import AUDIO_DIRECTORY

pytestmark = pytest.mark.servers
pytest_plugins = ["tests.support.servers"]
# A 4 s clip instead of the 14 s sample. Latency is measured only for utterances of 3 to 8 s.
MANIFEST_FLAG = f"--manifest={Path(__file__).with_name('load_test_manifest.jsonl')}"


def test_pods_with_local_models_transcribe_and_pass_helm_test(release, s3, model_volume):
    load_test = {"streams": 1, "seconds": 1, "targetSeconds": 600}
    release.install_offline_chart(s3, model_volume, loadTest=load_test)
    start_pods([release.create_pod(name) for name in ("recognizer", "diarizer", "formatter")])
    start_pods([release.create_pod("gateway")])
    with release.create_client() as client:
        text = client.dictate(AUDIO_DIRECTORY / "dose.flac").text
    assert text == "Start metoprolol 25 mg twice daily."
    assert "Succeeded" in release.run_helm_with_hooks("test", "stapes", hook_flags=[MANIFEST_FLAG])
    assert '"holds_target": true' in release.hook_results[-1][1]


def test_init_container_fails_if_offline_volume_lacks_model(release, tmp_path):
    release.claims["models"] = tmp_path / "empty"
    release.claims["models"].mkdir()
    release.deploy_chart("install", "--no-hooks", models=OFFLINE_MODEL_VALUES)
    with pytest.raises(AssertionError, match="/models/stapes/models/parakeet"):
        release.create_pod("recognizer").start()
