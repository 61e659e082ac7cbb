import json
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model
from tests.support.daemons import run_rejected_command

MODEL = """
import numpy as np
from dualctl.solver import Expression, Model, Output, Parameter, State

def dynamics(x, u, k):
    rates, inertia = np.array([x.wx, x.wy, x.wz]), np.array([1.0, k.b, k.c])
    wx, wy, wz = (-np.cross(rates, inertia * rates) - k.drag * rates) / inertia
    return {"q": x.q.compute_derivative(rates), "wx": wx, "wy": wy, "wz": wz}

model = Model(
    states=[State("q", quaternion=True), *(State(name, "rad/s") for name in ("wx", "wy", "wz"))],
    parameters=[
        Parameter("b", guess=1.3, std=0.5, limits=(0.2, 5)),
        Parameter("c", guess=2.3, std=0.5, limits=(0.2, 5)),
        Parameter("drag", guess=0.1, std=0.1),
    ],
    outputs=[Output("q", quaternion=True)],
    expressions=[Expression("ratio", "", lambda x, u, k: k.c / k.b)],
    dynamics=dynamics,
    measure=lambda x, k: {"q": x.q},
)
"""


def compute_rates(_, state):
    rates, inertia = state[9:], np.array([1.0, 1.5, 2.0])
    accelerations = (-np.cross(rates, inertia * rates) - 0.05 * rates) / inertia
    return np.append(np.cross(state[:9].reshape(3, 3), rates), accelerations)


def test_fit_finds_the_inertia_and_noise_of_a_tumbling_body_despite_sign_flips(run_main):
    random, times = np.random.default_rng(0), np.arange(0, 12, 0.02)
    start = np.append(Rotation.from_rotvec([2, 1.5, -1.7]).as_matrix(), [0.5, 3, 0.4])
    states = solve_ivp(compute_rates, (0, 12), start, t_eval=times, rtol=1e-9, atol=1e-10).y.T
    errors = Rotation.from_rotvec(random.normal(0, 0.005, (len(times), 3)))
    measured = (Rotation.from_matrix(states[:, :9].reshape(-1, 3, 3)) * errors).as_quat(scalar_first=True)
    table = np.column_stack([times, measured * random.choice([-1, 1], (len(times), 1))])
    np.savetxt("log.csv", table, delimiter=",", header="time,q_w,q_x,q_y,q_z", comments="")
    Path("body.py").write_text(MODEL)
    Path("body.toml").write_text('model = "body.py"')

    status, output, messages = run_main("fit", "body.toml", "log.csv", "--json")
    assert not status, messages
    estimates = json.loads(output)["parameters"] | json.loads(output)["expressions"]
    for name, truth in {"b": 1.5, "c": 2.0, "drag": 0.05, "ratio": 2 / 1.5}.items():
        assert abs(estimates[name]["value"] - truth) < 3 * estimates[name]["std"] < 0.005 * truth
    assert not run_main("fit", "body.toml", "log.csv")[0]
    outputs = build_model(load_config("body-fit.toml")).outputs
    assert [output.noise for output in outputs] == pytest.approx([0.0025] * 4, rel=0.1)
    assert "has no controls" in run_rejected_command("run", "body.toml", "--set", "telemetry.endpoint=")
