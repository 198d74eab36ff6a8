"""Tests the chart's vLLM container on the real vLLM of scripts/vllm.sh, with a tiny model."""

import re
import subprocess

import httpx
import pytest
from huggingface_hub import snapshot_download

from tests.deploy.chart import ROOT
from tests.deploy.prometheus import MONITORING_VALUES, Prometheus, list_queries
from tests.deploy.release import OFFLINE_MODEL_VALUES

pytestmark = pytest.mark.vllm
pytest_plugins = ["tests.support.servers"]
SCRIPT = ROOT / "scripts/vllm.sh"
VLLM_VERSION, MODEL = (
    re.search(rf"^{name}=(\S+)", SCRIPT.read_text(), re.M)[1] for name in ("VLLM_VERSION", "MODEL")
)
# The CPU settings of scripts/vllm.sh.
CPU_VALUES = {
    "gpus": 0,
    "model": MODEL,
    "maxModelLength": 512,
    "extraArgs": ["--dtype=float32", "--max-num-seqs=2", "--enforce-eager"],
    "env": {
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_KVCACHE_SPACE": 1,
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": 1,
        "TORCHDYNAMO_DISABLE": 1,
    },
}
CANARY_TEXT = "she takes canarymycin"
SCORING_PROGRAM = f"""
import asyncio
from stapes.models.llm_client import LlmClient
from stapes.runtime.settings import Settings
print(*asyncio.run(LlmClient(Settings()).score_texts([{CANARY_TEXT!r}])))
"""


def test_vllm_serves_corrector_over_tls_and_exports_metrics(release, model_volume, settings):
    subprocess.run([SCRIPT, "install"], check=True)
    snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    release.claims["models"] = model_volume
    vllm = {"enabled": True, **CPU_VALUES}
    release.deploy_chart(
        "install", "--no-hooks", vllm=vllm, models=OFFLINE_MODEL_VALUES, **MONITORING_VALUES
    )
    pod, corrector = release.create_pod("vllm"), release.create_pod("corrector")
    assert pod.container["image"].endswith(f":v{VLLM_VERSION}")
    pod.path_directories = [settings.cache_dir / f"vllm-cpu-{VLLM_VERSION}/bin"]
    pod.start().wait_until_ready()

    with Prometheus(release, [pod]).run_in_background() as prometheus:
        for _ in range(2):
            status, output = corrector.run_container(
                corrector.container, "python", "-c", SCORING_PROGRAM
            )
            assert status == 0, output
            assert float(output) < 0
            prometheus.wait_for_scrapes()
        queries = [query for query in list_queries(release) if "vllm:" in query]
        assert prometheus.find_empty_queries(queries) == []
    unauthenticated_response = httpx.get(
        f"https://{pod.host}:8000/v1/models", verify=False, trust_env=False
    )
    assert unauthenticated_response.status_code == 401
    assert "canarymycin" not in pod.read_log()
