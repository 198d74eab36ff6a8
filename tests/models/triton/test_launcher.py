import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from uuid import uuid4

import pytest

from stapes.errors import UnavailableError
from stapes.models.triton import launcher
from tests.support.polling import wait_until


def test_renewed_certificate_triggers_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "RENEWAL_JITTER_SECONDS", 0)
    server = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with ThreadPoolExecutor(1) as executor, server:
        reason_future = executor.submit(launcher._monitor_server, server, tmp_path)
        assert wait([reason_future], timeout=0.5).not_done

        wait_until(
            lambda: (tmp_path / "tls.crt").write_text(uuid4().hex) and reason_future.done(), 60
        )

        assert "renewed" in reason_future.result(timeout=0)


def test_exited_server_is_not_restarted():
    with subprocess.Popen(["false"]) as server, pytest.raises(UnavailableError, match="status 1"):
        launcher._monitor_server(server, None)
