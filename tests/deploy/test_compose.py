"""Tests the Compose file and the Dockerfile without a Docker engine."""

import json
import re
import subprocess

import pytest
from typer.main import get_command

from stapes.cli.main import app
from stapes.gateway.auth.settings import AccessSettings
from stapes.runtime.settings import Settings
from stapes.store.settings import StoreSettings
from tests.deploy.chart import CHART, ROOT
from tests.support.servers import find_executable

DEPLOY_DIRECTORY = ROOT / "deploy"


@pytest.mark.servers
def test_compose_file_is_valid_and_its_commands_parse():
    command = [find_executable("docker-compose"), "--profile=llm", "config", "--format=json"]
    config = subprocess.check_output(command, cwd=DEPLOY_DIRECTORY, env={"STAPES_TLS_DIR": "/tls"})
    services = json.loads(config)["services"]
    for name in ("stapes", "fetch", "triton"):
        parser, arguments = get_command(app), services[name]["command"]
        while hasattr(parser, "commands"):
            parser = parser.commands[arguments.pop(0)]
        parser.make_context(name, arguments)
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["target"] for port in ports if "host_ip" not in port} == {50051, 8443}
    assert all(
        service["read_only"] and service["user"] == "10001:10001" for service in services.values()
    )


def test_every_deployed_variable_is_a_setting():
    # A misspelled variable would be silently ignored.
    settings_classes = Settings, StoreSettings, AccessSettings
    setting_names = {
        f"STAPES_{name.upper()}" for cls in settings_classes for name in cls.model_fields
    }
    files = (
        DEPLOY_DIRECTORY / "Dockerfile",
        DEPLOY_DIRECTORY / "compose.yaml",
        *CHART.glob("templates/_*"),
    )
    deployed_names = {
        name for file in files for name in re.findall(r"STAPES_[A-Z]\w+", file.read_text())
    }
    assert len(deployed_names) > 20
    assert deployed_names <= setting_names


def test_dockerfile_copy_sources_exist_and_match_dockerignore():
    copy_arguments = re.findall(
        r"^COPY (.+) \S+$", (DEPLOY_DIRECTORY / "Dockerfile").read_text(), re.M
    )
    sources = set(" ".join(copy_arguments).split())
    assert all((ROOT / source).exists() for source in sources)
    dockerignore = (DEPLOY_DIRECTORY / "Dockerfile.dockerignore").read_text()
    assert sources == set(re.findall(r"^!(.+)", dockerignore, re.M))
