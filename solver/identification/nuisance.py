"""The terms that real systems have and models omit: delay, lag, latency, bias and noise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..modeling.belief import Belief, Estimate
from ..modeling.model import Model
from ..modeling.tracing import describe_unknown_name
from ..modeling.variables import ModelError
from .friction import find_smoothed_friction
from .gauss_newton import invert_scaled
from .layout import Setting, create_layout, join_noise, split_noise
from .linearization import get_generic_coordinates
from .prediction_errors import PREDICTION
from .predictor import Predictor, Segment

type NuisanceEstimates = dict[str, dict[str, Estimate]]
"""By kind, then by the name of a control, output or state."""

TERM_KINDS = ("delay", "lag", "latency", "bias")
NUISANCE_KINDS = (
    *TERM_KINDS,
    "process_noise",
    "process_factor",
    "friction_noise",
    "noise",
    "colored_noise",
    "correlation_time",
)
FRICTION_NOISE_MARGIN = 4.0
"""On the level that best predicts one sample, since a joint sticks for many samples."""
_ANGLE_BIAS_STD = 0.03  # rad
_BIAS_STD_PER_NOISE = 30.0
_MAX_STEPS_OF_DELAY = 20
_MAX_STD_GROWTH = 4.0  # of a model parameter, beyond which a term counts as confounded with it
_SAVED_STD_GROWTH = 2.0  # saved terms lack their correlation with the parameters
_TRIAL_COUNT, _TRIAL_SAMPLE_COUNT = 8, 48


@dataclass(frozen=True, kw_only=True)
class Nuisance:
    """For each term: True estimates it, False leaves it out, and a mapping fixes values by name."""

    delay: bool | Mapping[str, float] = True
    """s, by control."""
    lag: bool | Mapping[str, float] = True
    """s, by control: the actuator's time constant."""
    latency: bool | Mapping[str, float] = True
    """s, by output, relative to the first output. A latency common to all outputs appears as delay."""
    bias: bool | Mapping[str, float] = True
    """By output."""
    correlation_time: bool | Mapping[str, float] = True
    """s, by output, of its colored noise."""
    noise: bool = True
    """False keeps the model's noise levels."""
    min_delay: float = 0.0
    """s. Negative if the times given to `apply` may overstate the delay."""


class TermPriors(NamedTuple):
    """Vectors in the order of `Layout`, including the parameters' coordinates."""

    mean: np.ndarray
    std: np.ndarray
    """Zero for a term that is not estimated."""
    low: np.ndarray
    high: np.ndarray
    exclusions: list[str]
    """Why terms that were to be estimated are left out."""


def build_term_priors(model: Model, step: float, max_step: float, options: Nuisance) -> TermPriors:
    """`step` (s), the planner's, sets the time scale of the priors. `max_step` bounds integration steps."""
    layout = create_layout(model)
    mean, std, low, high = np.zeros((4, layout.value_count))
    for i, parameter in enumerate(model.parameters):
        mean[i], std[i] = parameter.to_coordinate(parameter.guess), parameter.coordinate_std
        low[i], high[i] = parameter.coordinate_limits
    std[layout.delay : layout.bias] = step
    std[layout.get_slice("bias")] = [
        max(_ANGLE_BIAS_STD, 3 * output.noise) if output.unit == "rad" else _BIAS_STD_PER_NOISE * output.noise
        for output in model.outputs
    ]
    high[layout.delay : layout.bias], high[layout.get_slice("bias")] = _MAX_STEPS_OF_DELAY * step, np.inf
    low[layout.latency :], low[layout.get_slice("delay")] = -high[layout.latency :], options.min_delay
    std[layout.latency] = 0.0
    for i, output in enumerate(model.outputs):
        if output.component_of:  # a quaternion's components have no bias or latency of their own
            std[layout.latency + i] = std[layout.bias + i] = 0.0
    for kind in TERM_KINDS:
        option, offset = getattr(options, kind), getattr(layout, kind)
        if option is False:
            std[layout.get_slice(kind)] = 0.0
        for index, value in iterate_fixed_values(model, options, kind):
            mean[offset + index], std[offset + index] = value, 0.0
    exclusions = _exclude_confounded_terms(model, step, max_step, mean, std)
    return TermPriors(mean, std, low, high, exclusions)


def iterate_fixed_values(model: Model, options: Nuisance, kind: str) -> Iterator[tuple[int, float]]:
    """The variable's index and the value, for each term of this kind that `options` fixes."""
    option, names = getattr(options, kind), get_term_names(model, kind)
    for name, value in () if isinstance(option, bool) else option.items():
        if name not in names:
            variable_kind = "control" if names is model.control_names else "output"
            raise ModelError(f"estimator.{kind}: {describe_unknown_name(variable_kind, name, names)}")
        yield names.index(name), value


def get_term_names(model: Model, kind: str) -> tuple[str, ...]:
    return model.control_names if kind in ("delay", "lag") else model.output_names


def get_declared_noise(model: Model) -> np.ndarray:
    levels = ([variable.noise for variable in group] for group in (model.states, model.outputs))
    return join_noise(*map(np.array, levels))


def describe_nuisance(model: Model, setting: Setting, std: np.ndarray) -> NuisanceEstimates:
    """The terms that are estimated or nonzero, and the noise levels, whose `std` is not known."""
    layout, noise = create_layout(model), split_noise(model, setting.noise)
    values = setting.values.copy()
    values[layout.get_slice("delay")], values[layout.get_slice("latency")] = layout.split_timing(values)
    estimates: NuisanceEstimates = {kind: {} for kind in TERM_KINDS}
    for kind in TERM_KINDS:
        for i, name in enumerate(get_term_names(model, kind)):
            value, term_std = (float(vector[getattr(layout, kind) + i]) for vector in (values, std))
            if value or term_std:
                estimates[kind][name] = Estimate(
                    value, term_std, model.outputs[i].unit if kind == "bias" else "s"
                )
    for kind, variables, levels, unit in (
        ("process_noise", model.states, noise.states, "{}/sqrt(s)"),
        ("friction_noise", model.states, noise.friction, "{}/sqrt(s)"),
        ("noise", model.outputs, noise.white, "{}"),
        ("colored_noise", model.outputs, noise.colored, "{}"),
        ("correlation_time", model.outputs, noise.correlation_time * (noise.colored > 0), "s"),
    ):
        estimates[kind] = {
            variable.name: Estimate(level, 0.0, unit.format(variable.unit))
            for variable, level in zip(variables, levels.tolist(), strict=True)
            if level
        }
    if noise.process_factor[0] != 1:
        estimates["process_factor"] = {"all": Estimate(noise.process_factor.item(), 0.0, "")}
    return {kind: terms for kind, terms in estimates.items() if terms}


def encode_nuisance(estimates: NuisanceEstimates) -> dict[str, dict[str, dict[str, Any]]]:
    """As plain dictionaries, for JSON."""
    return {
        kind: {name: value._asdict() for name, value in values.items()} for kind, values in estimates.items()
    }


def decode_nuisance(table: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> NuisanceEstimates:
    return {
        kind: {name: Estimate(**value) for name, value in values.items()} for kind, values in table.items()
    }


def apply_saved_terms(model: Model, priors: TermPriors, saved: NuisanceEstimates) -> TermPriors:
    """With the estimated terms starting from their `saved` values."""
    layout, mean, std = create_layout(model), priors.mean.copy(), priors.std.copy()
    first_latency = saved.get("latency", {}).get(model.output_names[0])
    shift = first_latency.value if first_latency else 0.0
    for kind in TERM_KINDS:
        offset = {"delay": shift, "latency": -shift}.get(kind, 0.0)
        for index, name in enumerate(get_term_names(model, kind), getattr(layout, kind)):
            if std[index] and (estimate := saved.get(kind, {}).get(name)) and estimate.std:
                mean[index] = np.clip(estimate.value + offset, priors.low[index], priors.high[index])
                std[index] = min(_SAVED_STD_GROWTH * estimate.std, std[index])
    return priors._replace(mean=mean, std=std)


def build_initial_noise(model: Model, step: float, options: Nuisance, saved: NuisanceEstimates) -> np.ndarray:
    """The `saved` levels, or else the declared ones with the friction noise for a planner `step` (s)."""
    noise = get_declared_noise(model)
    states, white, colored, correlation_time, friction, process_factor = split_noise(model, noise)
    if options.noise:
        friction[:] = FRICTION_NOISE_MARGIN * find_smoothed_friction(model).accelerations * step**0.5
    fields = [("process_noise", model.state_names, states), ("noise", model.output_names, white)]
    fields += [("process_factor", ("all",), process_factor), ("friction_noise", model.state_names, friction)]
    if options.correlation_time is not False:
        fields += [("colored_noise", model.output_names, colored)]
        fields += [("correlation_time", model.output_names, correlation_time)]
    for kind, names, levels in fields if options.noise else ():
        for i, name in enumerate(names):
            if (estimate := saved.get(kind, {}).get(name)) and estimate.value > 0:
                levels[i] = estimate.value
    return noise


def _exclude_confounded_terms(
    model: Model, step: float, max_step: float, mean: np.ndarray, std: np.ndarray
) -> list[str]:
    """Zero the `std` of terms that are unobservable, or that would make a parameter unidentifiable."""
    layout, parameter_count = create_layout(model), len(model.parameters)
    if not std[parameter_count:].any():
        return []
    information = _simulate_information(model, step, max_step, mean, std)
    # In units of the priors. The terms' are left out, since a long run outweighs them.
    information += np.diag(np.where(np.arange(len(std)) < parameter_count, 1, 1e-6))

    def compute_std(indices: list[int]) -> np.ndarray:
        return np.sqrt(np.abs(invert_scaled(information[np.ix_(indices, indices)]).diagonal()))

    included = list(range(parameter_count))
    baseline, exclusions = compute_std(included), []
    # A short lag acts like a delay, so the two are tested together.
    groups: list[tuple[str, Sequence[int]]] = [
        ("the delay or lag", range(layout.delay, layout.latency)),
        ("the latency", range(layout.latency, layout.bias)),
    ]
    groups += [(f"the bias of {name}", [i]) for i, name in enumerate(model.output_names, layout.bias)]
    for label, group in groups:
        if not (indices := [i for i in group if std[i]]):
            continue
        trial = compute_std(included + indices)
        growth = trial[:parameter_count] / baseline
        if not growth.max() <= _MAX_STD_GROWTH:
            exclusions.append(f"{label} is confounded with {model.parameter_names[growth.argmax()]}")
        elif indices[0] >= layout.bias and not trial[-1] < min(3, 1 / std[indices[0]]):
            exclusions.append(f"{label} cannot be told from the state")
        else:
            included += indices
            continue
        std[indices] = 0.0
    return exclusions


def _simulate_information(
    model: Model, step: float, max_step: float, mean: np.ndarray, std: np.ndarray
) -> np.ndarray:
    """E'E over short runs with random controls and unknown initial states, in units of the priors."""
    layout, random, interval = create_layout(model), np.random.default_rng(0), model.step or step / 2
    values, times = mean.copy(), interval * np.arange(_TRIAL_SAMPLE_COUNT)
    values[: layout.delay] = get_generic_coordinates(model, random)
    values[layout.get_slice("lag")] += step / 2 * (std[layout.get_slice("lag")] > 0)
    setting, columns = Setting(values, get_declared_noise(model)), np.full(layout.size, -1)
    columns[: len(std)] = range(len(std))
    low, high = model.finite_control_limits
    information = np.zeros((len(std), len(std)))
    for trial in range(_TRIAL_COUNT):
        command_times = times[:: 2 ** (1 + trial % 4)]
        controls = (low + high) / 2 + (high - low) / 4 * random.uniform(-1, 1, (len(command_times), len(low)))
        states = [
            np.clip(random.uniform(0.1, 0.6), *state.limits) if state.initial is None else state.initial
            for state in model.states
        ]
        prior_mean = np.concatenate([states, values[: layout.delay]])
        samples = np.column_stack([times, np.zeros((len(times), len(model.outputs)))])
        prior = Belief.from_moments(model, 0.0, prior_mean, 100 * np.eye(model.size))
        segments = [Segment(samples, np.column_stack([command_times, controls]), prior)]
        with np.errstate(all="ignore"):
            simulated = Predictor(segments, max_step).compute_residuals(
                setting, None, np.ones(len(times), bool)
            )
            samples[:, 1:] = simulated.values[..., PREDICTION]
            if np.isfinite(samples).all():
                E = Predictor(segments, max_step).compute_residuals(setting, columns).sensitivities * std
                E = E.reshape(-1, len(std))
                information += E.T @ E if np.abs(E).max() < 1e12 else 0.0
    return information
