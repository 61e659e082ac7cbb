"""The offline methods for an arm's payload: a Fourier trajectory, least squares and `mujoco.sysid`."""

import contextlib
import io
import math
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.optimize import minimize
from scipy.signal import butter, sosfiltfilt

from dualctl.daemon.control.robot_description import build_default_table
from dualctl.drivers.mujoco import MujocoDriver
from dualctl.solver.modeling.rigid_body.model import RigidBodyModel
from dualctl.solver.modeling.rigid_body.parsing import parse_description

HARMONIC_COUNT, DESIGN_SAMPLE_COUNT = 5, 60
TRACKING_BANDWIDTH = 25.0  # rad/s
CUTOFF_FREQUENCY = 8.0  # Hz
MIN_SPEED = 0.05  # rad/s; slower rows are dropped, since their friction is unknown
SHOOTING_SECONDS = 0.4


class Log(NamedTuple):
    """A row for each tick. An effort acts from `delay` after its tick."""

    period: float
    delay: float
    positions: np.ndarray
    efforts: np.ndarray

    def truncate(self, seconds: float) -> Log:
        count = round(seconds / self.period)
        return self._replace(positions=self.positions[:count], efforts=self.efforts[:count])


class FourierTrajectory(NamedTuple):
    """v = sum of a_k cos(k w t) + b_k sin(k w t), from rest at `home` (Swevers et al., 1997)."""

    home: np.ndarray
    period: float
    coefficients: np.ndarray

    def evaluate(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """q, v and a, with a column for each time."""
        a, b = np.split(self.coefficients.reshape(len(self.home), -1), [HARMONIC_COUNT - 1], axis=1)
        a = np.column_stack([a, -a.sum(axis=1)])
        w = math.tau / self.period * np.arange(1, HARMONIC_COUNT + 1)[:, None]
        sine, cosine = np.sin(w * times), np.cos(w * times)
        q = self.home[:, None] + a @ (sine / w) + b @ ((1 - cosine) / w)
        return q, a @ cosine + b @ sine, b @ (w * cosine) - a @ (w * sine)


def get_standard_guesses(model: RigidBodyModel) -> np.ndarray:
    values = model.unknowns.get_standard_values({p.name: p.guess for p in model.parameters})
    return np.array([values[name] for name in model.regressor.names])


def design_trajectory(model: RigidBodyModel, period: float, iteration_count: int) -> FourierTrajectory:
    """Minimizes the payload's variances over their tolerances, within dualctl's default probing budget."""
    regressor, defaults, count = model.regressor, build_default_table(model), len(model.outputs)
    home, guesses = model.initial_mean[:count], get_standard_guesses(model)
    deviations = np.array([defaults["states"][name]["max_deviation"] for name in model.state_names])
    excitations = np.array([defaults["controls"][name]["max_excitation"] for name in model.control_names])
    bounds, times = np.append(deviations, excitations), np.linspace(0, period, DESIGN_SAMPLE_COUNT, False)
    columns = [regressor.names.index(name) for name in model.parameter_names]
    stds = np.array([p.std for p in model.parameters])
    weights = np.array([(p.std / p.tolerance) ** 2 if p.tolerance else 0 for p in model.parameters])
    row_weights = math.sqrt(period / DESIGN_SAMPLE_COUNT) / (3e-4 * model.scales.efforts)
    holding, results = model.holding_controls(model.initial_mean), {}

    def evaluate(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        if (key := coefficients.tobytes()) not in results:
            q, v, a = FourierTrajectory(home, period, coefficients).evaluate(times)
            Y = regressor.evaluate(q, v, a)
            rows = (Y[..., columns] * stds * row_weights[:, None]).reshape(-1, len(columns))
            variances = np.linalg.inv(rows.T @ rows + np.eye(len(columns))).diagonal()
            usage = (np.hstack([q.T - home, v.T, Y @ guesses - holding]) / bounds).ravel()
            results[key] = math.log(weights @ variances), np.concatenate([1 - usage, 1 + usage])
        return results[key]

    start = np.random.default_rng(0).normal(0, 0.05, count * (2 * HARMONIC_COUNT - 1))
    minimize(
        lambda x: evaluate(x)[0],
        start,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda x: evaluate(x)[1]},
        options={"maxiter": iteration_count},
    )
    feasible = {key: cost for key, (cost, margins) in results.items() if margins.min() > -0.05}
    return FourierTrajectory(home, period, np.frombuffer(min(feasible, key=feasible.__getitem__)))


def track_trajectory(
    driver: MujocoDriver, trajectory: FourierTrajectory, period: float, delay: float, seconds: float
) -> Log:
    """Feed-forward from the file and the guesses, and PID on the encoders."""
    model, times = driver.plant.model, np.arange(round(seconds / period)) * period
    q, v, a = trajectory.evaluate(times)
    feedforward = model.regressor.evaluate(q, v, a) @ get_standard_guesses(model)
    inertias, w = model.scales.armatures + model.scales.link_inertias, TRACKING_BANDWIDTH
    positions, efforts, integral, velocity = [], [], 0.0, 0.0
    for index, time in enumerate(times):
        positions.append(np.array(list(driver.read(time).outputs[0].values.values())))
        velocity += ((positions[-1] - positions[-2:][0]) / period - velocity) * min(period / 0.005, 1)
        error = q[:, index] - positions[-1]
        integral += period * error
        feedback = inertias * (w**2 * error + 1.5 * w * (v[:, index] - velocity) + w**3 / 8 * integral)
        efforts.append(np.clip(feedforward[index] + feedback, *model.control_limits))
        driver.write(time, dict(zip(model.control_names, efforts[-1], strict=True)))
    return Log(period, delay, np.array(positions), np.array(efforts))


def fit_least_squares(model: RigidBodyModel, log: Log) -> np.ndarray:
    """Weighted, with dualctl's priors. Both sides pass through the same zero-phase filter (Gautier, 1997)."""
    regressor, times = model.regressor, np.arange(len(log.positions)) * log.period
    fast, slow = (butter(4, f * CUTOFF_FREQUENCY, fs=1 / log.period, output="sos") for f in (5, 1))
    q = sosfiltfilt(fast, log.positions, axis=0)
    v = np.gradient(q, log.period, axis=0)
    Y = regressor.evaluate(q.T, v.T, np.gradient(v, log.period, axis=0).T)
    acting_times = times + log.delay + log.period / 2
    efforts = np.column_stack([np.interp(times, acting_times, column) for column in log.efforts.T])
    columns = [regressor.names.index(name) for name in model.parameter_names]
    stds, guesses = np.array([(p.std, p.guess) for p in model.parameters]).T
    table = np.concatenate(
        [Y[..., columns] * stds, (efforts - Y @ get_standard_guesses(model))[..., None]], 2
    )
    is_sliding = np.abs(v) > MIN_SPEED
    is_sliding[:3] = is_sliding[-3:] = False  # the differences are one-sided there
    table = sosfiltfilt(slow, table * is_sliding[..., None], axis=0, padtype="constant")
    table = table[:: max(round(1 / (2 * CUTOFF_FREQUENCY * log.period)), 1)]
    rows = (table / (3e-4 * math.sqrt(2 * CUTOFF_FREQUENCY) * model.scales.efforts[:, None])).reshape(
        -1, table.shape[2]
    )
    A, b = rows[:, :-1], rows[:, -1]
    return guesses + stds * np.linalg.solve(A.T @ A + np.eye(len(columns)), A.T @ b)


def fit_mujoco_sysid(path: Path, model: RigidBodyModel, log: Log) -> np.ndarray:
    """The payload's mass and moments, by multiple shooting on the positions, with friction and armature."""
    from mujoco import sysid  # needs the extra mujoco[sysid]

    spec, joints = parse_description(path).spec, model.tree.joints
    names = [joint.source_name for joint in joints]
    for element in [*spec.equalities, *(joint for joint in spec.joints if joint.name not in names)]:
        spec.delete(element)
    spec.option.timestep, spec.option.integrator = log.period, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.body(model.tree.links[model.payload_link].source_name).add_body(
        name="sysid_payload", mass=1, ipos=[0, 0, 0], inertia=[1e-3] * 3, explicitinertial=True
    )
    for name in names:
        spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        spec.add_sensor(
            name=name, type=mujoco.mjtSensor.mjSENS_JOINTPOS, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=name
        )
    plant, parameters, guesses = spec.compile(), sysid.ParameterDict(), {p.name: p for p in model.parameters}

    def add_parameter(name: str, start: object, bounds: tuple, kind: str, element: str, field: str) -> None:
        def modify(spec: mujoco.MjSpec, parameter: sysid.Parameter) -> None:
            target, value = getattr(spec, kind)(element), parameter.value
            if field == "damping":
                target.damping[0] = value[0]
            else:
                setattr(target, field, value if len(value) > 1 else value[0])

        parameters.add(sysid.Parameter(name, start, *bounds, modifier=modify))

    capacity, reach = model.scales.capacity, np.full(3, model.scales.reach / 2)
    add_parameter("mass", 0.1 * capacity, (1e-3, capacity), "body", "sysid_payload", "mass")
    add_parameter("center", np.full(3, 1e-3), (-reach, reach), "body", "sysid_payload", "ipos")
    for joint in joints:
        for term, field in (("viscous", "damping"), ("coulomb", "frictionloss"), ("armature", "armature")):
            prior = guesses[f"{joint.name}_{term}"]
            bounds = 1e-4, prior.guess + 4 * prior.std
            add_parameter(prior.name, prior.guess, bounds, "joint", joint.source_name, field)

    times = np.arange(len(log.positions)) * log.period
    smoothed = sosfiltfilt(butter(4, 5 * CUTOFF_FREQUENCY, fs=1 / log.period, output="sos"), log.positions, 0)
    velocities, length = np.gradient(smoothed, log.period, axis=0), round(SHOOTING_SECONDS / log.period)
    efforts = np.column_stack([np.interp(times - log.delay, times, column) for column in log.efforts.T])
    starts = range(5, len(times) - length, length)
    sequences = sysid.ModelSequences(
        "arm",
        spec,
        [f"part{i}" for i in starts],
        [sysid.create_initial_state(plant, smoothed[i], velocities[i], np.zeros(0)) for i in starts],
        [sysid.TimeSeries(times[:length], efforts[i : i + length]) for i in starts],
        # A rollout stamps each step's sensors, which precede the step, with the time after it.
        [
            sysid.TimeSeries.from_names(times[1:length], log.positions[i : i + length - 1], plant)
            for i in starts
        ],
    )
    with contextlib.redirect_stdout(io.StringIO()):
        residual = sysid.build_residual_fn(models_sequences=[sequences])
        result, _ = sysid.optimize(parameters, residual, verbose=False, max_iters=30)
    return result["mass"].value[0] * np.append(1, result["center"].value)
