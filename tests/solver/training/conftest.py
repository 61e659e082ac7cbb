from pathlib import Path

import pytest

from dualctl.config.loading import load_config
from dualctl.solver.training import TrainedPolicy
from dualctl.tools.train.train import build_task


@pytest.fixture(scope="session")
def holonomic():
    return build_task(load_config("holonomic"))


@pytest.fixture
def sample_file():
    """Written by release 0.1. Never regenerate it: later releases must open it."""
    return Path(__file__).with_name("holonomic-v1.json")


@pytest.fixture
def sample(sample_file, holonomic):
    return TrainedPolicy.load(sample_file, holonomic.model)
