"""A real `dualctl view` process, and the Chromium on PATH, for the tests and the benchmark."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.support.daemon_process import DUALCTL

CHROMIUM_PATH = shutil.which("chromium")


class ViewProcess:
    def __init__(self, *arguments: str | Path) -> None:
        self.process = subprocess.Popen(
            [DUALCTL, "view", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert self.process.stdout
        self.url = self.process.stdout.readline().strip()
        if not self.url:
            raise RuntimeError(f"the view printed no URL:\n{self.process.communicate()[1]}")

    def __enter__(self) -> ViewProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.stderr = self.process.communicate()[1]


@contextlib.contextmanager
def launch_chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=["--disable-gpu"])
        with contextlib.closing(browser):
            yield browser
