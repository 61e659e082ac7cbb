import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from dualctl.tools.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_directories(monkeypatch):
    """Isolates each test's sockets and saved state. The path is short, for the socket path limit."""
    with tempfile.TemporaryDirectory(prefix="dualctl") as directory:
        for variable in ("STATE_DIRECTORY", "RUNTIME_DIRECTORY"):
            path = Path(directory, variable[:3].lower())
            path.mkdir()
            monkeypatch.setenv(variable, str(path))
        yield


@pytest.fixture
def datasets():
    if "DUALCTL_DATASETS" not in os.environ:
        pytest.skip("set DUALCTL_DATASETS to the directory that holds the logs of real robots")
    return Path(os.environ["DUALCTL_DATASETS"])


@pytest.fixture
def run_main(monkeypatch, capsys, tmp_path):
    """Runs `dualctl` in this process, in an empty directory. Returns exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["dualctl", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
