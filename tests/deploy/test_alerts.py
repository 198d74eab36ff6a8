import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import CHART, ROOT
from tests.support.servers import find_executable

CASES_FILE = Path(__file__).with_name("alerts.test.yaml")
(GROUP,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
ALERT_NAMES = [rule["alert"] for rule in GROUP["rules"]]


@pytest.mark.servers
def test_alert_rules_pass_promtool_tests():
    command = [find_executable("promtool"), "test", "rules", CASES_FILE]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_firing_test_case():
    assert set(re.findall(r'alertname="(\w+)"', CASES_FILE.read_text())) == set(ALERT_NAMES)


def test_every_alert_has_runbook_entry():
    runbook = (ROOT / "docs/operations/monitoring.md").read_text()
    assert re.findall(r"^## (Stapes\w+)$", runbook, re.M) == ALERT_NAMES
