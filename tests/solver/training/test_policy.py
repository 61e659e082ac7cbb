import dataclasses
import json
import pickle

import numpy as np
import pytest

from dualctl.solver import Control, ModelError
from dualctl.solver.models import get_built_in_model
from dualctl.solver.training import TrainedPolicy
from dualctl.solver.training.network import Network
from dualctl.solver.training.policy_file import read_policy, write_policy


@pytest.mark.parametrize("theta", np.linspace(-np.pi, np.pi, 9))
def test_the_sample_file_controls_an_independent_simulation(sample, theta):
    random, goal = np.random.default_rng(0), np.array([3.0, -2.0])
    rotation = np.array([[np.cos(theta), -np.sin(theta)], [np.sin(theta), np.cos(theta)]])
    x = goal + np.array([0.8, -0.6])
    for _ in range(40):
        u = sample.act(np.append(x, [np.nan, np.nan]), goal)  # the parameters must not be read
        assert np.abs(u).max() <= 0.2
        x = x + rotation @ u + random.normal(0, 0.005, 2)
    assert np.linalg.norm(x - goal) < 0.05
    assert sample.step == 0.05


def test_the_kernel_computes_the_documented_function_of_a_longer_history():
    network = Network((False, True), ((-1.0, 3.0),), parameters=0, history=2, hidden=(5,))
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.2, network.size)
    weights[8:16] = random.uniform(0.5, 2, 8)
    centers, scales, first, last = np.split(weights, [8, 16, 16 + 5 * 45])
    policy, goal = TrainedPolicy(network, weights, 1.0), np.array([0.5, 3.0])

    def difference(a, b):
        return [a[0] - b[0], np.angle(np.exp(1j * (a[1] - b[1])))]

    past, previous = [0.0] * 6, None
    for x in random.uniform(-4, 4, (6, 2)):
        if previous:
            past = [*difference(x, previous[0]), previous[1], *past[:3]]
        d = np.array(difference(x, goal) + past) - centers
        v = d / (abs(d) + scales)
        features = np.concatenate([v, np.outer(v, v)[np.triu_indices(8)], [1]])
        gains = last.reshape(3, 6) @ np.append(np.maximum(first.reshape(5, 45) @ features, 0), 1)
        effort = np.clip(gains @ [*v[:2], 1], -1, 1)
        assert policy.act(x, goal) == pytest.approx([1 + 2 * effort])
        previous = x, effort


def test_reset_clears_the_history(sample):
    first = sample.act(np.array([0.5, 0.5]))
    assert not np.allclose(sample.act(np.array([0.5, 0.5])), first)
    sample.reset()
    assert np.array_equal(sample.act(np.array([0.5, 0.5])), first)


def test_saving_is_exact_and_keeps_an_existing_file(sample, holonomic, tmp_path):
    path = tmp_path / "policy.json"
    path.write_text("existing")
    with pytest.raises(ModelError, match="exists"):
        sample.save(path)
    assert path.read_text() == "existing"
    sample.save(path, overwrite=True)
    assert np.array_equal(TrainedPolicy.load(path, holonomic.model).weights, sample.weights)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda stored: b"", "not a policy file"),
        (lambda stored: stored[:500], "truncated"),
        (lambda stored: pickle.dumps(json.loads(stored)), "not a policy file"),
        (lambda stored: b"[" * 200_000, "not a policy file"),
        (lambda stored: b"[1, 2]", "not a policy file"),
        (lambda stored: stored.replace(b'"version": 1', b'"version": 2'), "upgrade dualctl"),
        (lambda stored: stored.replace(b'"step": 0.05', b'"step": 0.06'), "damaged"),
    ],
)
def test_an_invalid_file_is_named_in_the_error(sample_file, holonomic, tmp_path, corrupt, message):
    path = tmp_path / "bad.json"
    path.write_bytes(corrupt(sample_file.read_bytes()))
    with pytest.raises(ModelError, match=f"bad.json.*{message}"):
        TrainedPolicy.load(path, holonomic.model)


@pytest.mark.parametrize("change", [{"weights": [1.0]}, {"step": -1}, {"network": {}}, {"model": {"a": 1}}])
def test_invalid_content_with_a_valid_checksum_is_rejected(sample_file, tmp_path, change):
    write_policy(tmp_path / "bad.json", read_policy(sample_file) | change, overwrite=False)
    with pytest.raises(ModelError, match="damaged"):
        TrainedPolicy.load(tmp_path / "bad.json")


def test_a_policy_is_tied_to_what_its_model_does_and_not_how_it_is_written(sample_file, holonomic):
    model = holonomic.model

    def scale_dynamics(gain):
        def dynamics(x, u, k):
            dx = u.forward * k.cos_theta - u.left * k.sin_theta
            dy = u.left * k.cos_theta + u.forward * k.sin_theta
            return {"x": gain * dx + x.x, "y": gain * dy + x.y}

        return dataclasses.replace(model, dynamics=dynamics)

    assert TrainedPolicy.load(sample_file, scale_dynamics(1.0)).network.kind == "history"
    narrow = [Control(name, limits=(-0.1, 0.1)) for name in model.control_names]
    for other, message in (
        (scale_dynamics(1.01), "equations"),
        (get_built_in_model("paper-cart"), "its states are x, y,"),
        (dataclasses.replace(model, controls=narrow), "controls.forward.limits"),
    ):
        with pytest.raises(ModelError, match=message):
            TrainedPolicy.load(sample_file, other)


def test_a_black_box_policy_must_be_tied_to_a_model_first(sample, holonomic, tmp_path):
    unbound_policy = TrainedPolicy(sample.network, sample.weights, sample.step)
    unbound_policy.save(tmp_path / "unbound.json")
    with pytest.raises(ModelError, match="tied_to"):
        TrainedPolicy.load(tmp_path / "unbound.json", holonomic.model)
    unbound_policy.tied_to(holonomic.model).save(tmp_path / "tied.json")
    assert np.array_equal(TrainedPolicy.load(tmp_path / "tied.json", holonomic.model).weights, sample.weights)
    with pytest.raises(ModelError, match="as many states"):
        unbound_policy.tied_to(get_built_in_model("paper-cart"))
