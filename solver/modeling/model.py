"""A robot's equations, written once as plain Python."""

import hashlib
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import casadi as ca
import numpy as np

from .integrator import Integrator
from .quaternions import Quaternion
from .symbol import Symbol, get_expression
from .tracing import Namespace, describe_unknown_name, trace_function, trace_scalar
from .variables import Control, Expression, ModelError, Output, Parameter, State, get_component_names

MAX_UNKNOWNS = 160
MAX_CONTROLS = 32
MAX_OUTPUTS = 64
MAX_EXPRESSIONS = 128
MAX_SUBSTEPS = 32
_RK4_STABLE_STEP = 2.5  # of step times eigenvalue; the true limit is 2.78

ModelFunction = Callable[..., Mapping[str, Any]]


@dataclass(frozen=True)
class TracedExpressions:
    """Some of a model's expressions. Its hash and repr identify the equations, for `compile_kernels`."""

    names: tuple[str, ...]
    fingerprint: str
    function: ca.Function = field(repr=False, compare=False)
    """(y, u) -> a column of values, in the order of `names`."""

    def get_dependencies(self) -> np.ndarray:
        """A row for each expression: whether it depends on each entry of (y, u)."""
        patterns = [ca.DM(self.function.jac_sparsity(0, i), 1).full() for i in (0, 1)]
        return np.hstack(patterns) > 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Functions receive the states `x`, controls `u`, and parameters and constants `k` as attributes."""

    states: Sequence[State]
    controls: Sequence[Control] = ()
    """Without any, the model can only be fitted to logs."""
    parameters: Sequence[Parameter]
    outputs: Sequence[Output]
    dynamics: ModelFunction
    """(x, u, k) -> each state's time derivative or, with `step`, its next value."""
    measure: ModelFunction
    """(x, k) -> each output's value."""
    expressions: Sequence[Expression] = ()
    constants: Mapping[str, float] = field(default_factory=dict)
    step: float | None = None
    """Seconds per step of a discrete model."""
    substeps: int | None = None
    """RK4 steps per planner step. Default: as many as stability needs at the initial state."""
    process_noise: ModelFunction | None = None
    """(x, u, k) -> additional noise by state name, added in variance to `State.noise`."""
    sensor_noise: ModelFunction | None = None
    """(x, k) -> additional noise by output name, added in variance to `Output.noise`."""
    integrator: Integrator | None = None
    """Replaces RK4."""
    holding_controls: Callable[[np.ndarray], np.ndarray] | None = None
    """Numeric: y -> the controls that keep the robot at rest there."""

    def __post_init__(self) -> None:
        for label, kind, max_count in (
            ("states", State, MAX_UNKNOWNS),
            ("controls", Control, MAX_CONTROLS),
            ("parameters", Parameter, MAX_UNKNOWNS - len(self.states)),
            ("outputs", Output, MAX_OUTPUTS),
            ("expressions", Expression, MAX_EXPRESSIONS),
        ):
            variables = getattr(self, label)
            if not isinstance(variables, Sequence) or not all(isinstance(item, kind) for item in variables):
                raise ModelError(f"{label} must be a list of {kind.__name__}(...)")
            if not variables and kind not in (Control, Expression):
                raise ModelError(f"{label} must be a list of at least one {kind.__name__}(...)")
            if kind in (State, Output):
                variables = [component for variable in variables for component in variable.split_components()]
                object.__setattr__(self, label, variables)
            if len(variables) > max_count:
                raise ModelError(
                    f"too many {label}: a model may have {MAX_UNKNOWNS} states and parameters together, "
                    f"{MAX_CONTROLS} controls, {MAX_OUTPUTS} outputs and {MAX_EXPRESSIONS} expressions"
                )
        for group in (
            (*self.state_names, *self.state_quaternions, *self.control_names, *self.expression_names),
            self.parameter_names + self.expression_names,
            (*self.control_names, *self.output_names, *self.output_quaternions),
            (*self.parameter_names, *self.constants),
        ):
            for name in group:
                if not name.isidentifier() or keyword.iskeyword(name) or name == "time":
                    raise ModelError(f"rename {name!r}: a name is a Python identifier other than 'time'")
                if group.count(name) > 1:
                    raise ModelError(f"the name {name} is used twice; rename one")
        if self.step is not None and not self.step > 0:
            raise ModelError("step must be a positive number of seconds")
        if self.substeps is not None and self.substeps not in range(1, MAX_SUBSTEPS + 1):
            raise ModelError(f"substeps must be a whole number from 1 to {MAX_SUBSTEPS}")

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return tuple(state.name for state in self.states)

    @cached_property
    def control_names(self) -> tuple[str, ...]:
        return tuple(control.name for control in self.controls)

    @cached_property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return tuple(output.name for output in self.outputs)

    @cached_property
    def expression_names(self) -> tuple[str, ...]:
        return tuple(expression.name for expression in self.expressions)

    @cached_property
    def state_quaternions(self) -> dict[str, slice]:
        """By name: the indices of its components (w, x, y, z) among the states."""
        return _find_quaternions(self.states)

    @cached_property
    def output_quaternions(self) -> dict[str, slice]:
        """The same, among the outputs."""
        return _find_quaternions(self.outputs)

    @property
    def size(self) -> int:
        """Length of the augmented state y = (states, parameters in their coordinates)."""
        return len(self.states) + len(self.parameters)

    @property
    def initial_mean(self) -> np.ndarray:
        states = [state.initial_value for state in self.states]
        return np.array(states + [parameter.to_coordinate(parameter.guess) for parameter in self.parameters])

    @property
    def has_initial_value(self) -> np.ndarray:
        """By state: whether the model gives its initial value. Otherwise the first measurements do."""
        return np.array([state.initial is not None for state in self.states])

    @property
    def initial_stds(self) -> np.ndarray:
        """The standard deviations of `initial_mean`."""
        states = [state.initial_std for state in self.states]
        return np.array(states + [parameter.coordinate_std for parameter in self.parameters])

    @property
    def neutral_controls(self) -> np.ndarray:
        """The controls nearest to zero inside their limits."""
        return np.clip(0.0, *self.control_limits)

    @property
    def finite_control_limits(self) -> np.ndarray:
        """`control_limits`, where a missing limit lies 1 beyond zero or beyond the other limit."""
        limits = self.control_limits
        return np.where(np.isfinite(limits), limits, self.neutral_controls + np.array([[-1.0], [1.0]]))

    @property
    def control_limits(self) -> np.ndarray:
        """Two rows: the lower limits and the upper."""
        return np.array([control.limits for control in self.controls], dtype=float).reshape(-1, 2).T.copy()

    def _build_arguments(self, y: ca.SX, u: ca.SX) -> tuple[Namespace, Namespace, Namespace]:
        """The `x`, `u` and `k` of the model's functions."""
        states, coordinates = (
            ca.vertsplit(part) for part in ca.vertsplit(y, [0, len(self.states), self.size])
        )
        values = [
            parameter.from_coordinate(Symbol(c))
            for parameter, c in zip(self.parameters, coordinates, strict=True)
        ]
        named_states: dict[str, Any] = dict(zip(self.state_names, map(Symbol, states), strict=True))
        for name, indices in self.state_quaternions.items():
            named_states[name] = Quaternion(*map(Symbol, ca.vertsplit(y[indices] / ca.norm_2(y[indices]))))
            named_states.update(zip(get_component_names(name), named_states[name], strict=True))
        x = Namespace("state", named_states)
        controls = Namespace(
            "control", dict(zip(self.control_names, map(Symbol, ca.vertsplit(u)), strict=True))
        )
        k = Namespace(
            "parameter or constant", dict(zip(self.parameter_names, values, strict=True), **self.constants)
        )
        return x, controls, k

    @cached_property
    def traced(self) -> ca.Function:
        """(y, u) -> dynamics, measure, process_noise, sensor_noise, parameter values, drift slopes."""
        y, u = ca.SX.sym("y", self.size), ca.SX.sym("u", len(self.controls))
        x, controls, k = self._build_arguments(y, u)
        values = [getattr(k, name) for name in self.parameter_names]
        trace_states = partial(
            trace_function,
            arguments=(x, controls, k),
            kind="state",
            names=self.state_names,
            quaternions=self.state_quaternions,
        )
        trace_outputs = partial(
            trace_function,
            arguments=(x, k),
            kind="output",
            names=self.output_names,
            quaternions=self.output_quaternions,
        )
        dynamics = trace_states(self.dynamics)
        for indices in self.state_quaternions.values():
            # With a homogeneous flow, an error in the norm stays radial, and the normalization removes it.
            dynamics[indices] *= ca.norm_2(y[indices])
        results = [
            dynamics,
            trace_outputs(self.measure),
            trace_states(self.process_noise or _return_no_noise, is_noise=True),
            trace_outputs(self.sensor_noise or _return_no_noise, is_noise=True),
            ca.vertcat(*map(get_expression, values)),
            ca.vertcat(*(get_expression(p.slope(v)) for p, v in zip(self.parameters, values, strict=True))),
        ]
        return ca.Function("model", [y, u], results, {"cse": True})

    def trace_expressions(self, names: Sequence[str]) -> TracedExpressions:
        """Traces only the named expressions, and caches the result."""
        names = tuple(names)
        if names not in self._traced_expressions:
            y, u = ca.SX.sym("y", self.size), ca.SX.sym("u", len(self.controls))
            arguments, values = self._build_arguments(y, u), [ca.SX(0, 1)]
            for name in names:
                if name not in self.expression_names:
                    raise ModelError(describe_unknown_name("expression", name, self.expression_names))
                function = self.expressions[self.expression_names.index(name)].function
                assert function is not None
                values.append(trace_scalar(function, arguments, name))
            traced = ca.Function("expressions", [y, u], [ca.vertcat(*values)], {"cse": True})
            fingerprint = hashlib.sha256(traced.serialize().encode()).hexdigest()
            self._traced_expressions[names] = TracedExpressions(names, fingerprint, traced)
        return self._traced_expressions[names]

    @cached_property
    def _traced_expressions(self) -> dict[tuple[str, ...], TracedExpressions]:
        return {}

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the equations or a constant in them do. Expressions have their own."""
        quaternions = "".join(map(str, [*self.state_quaternions.values(), *self.output_quaternions.values()]))
        return hashlib.sha256(f"{self.traced.serialize()} {self.step}{quaternions}".encode()).hexdigest()

    def with_variables(self, **groups: Sequence[Any]) -> Model:
        """A copy with other guesses, limits and noise levels, which reuses the traced equations."""
        model = replace(self, **groups)
        vars(model).update(traced=self.traced, fingerprint=self.fingerprint)
        if [(e.name, e.function) for e in model.expressions] == [
            (e.name, e.function) for e in self.expressions
        ]:
            vars(model).update(_traced_expressions=self._traced_expressions)
        return model

    def count_substeps(self, step: float) -> int:
        """The number of RK4 steps that keeps an interval of `step` seconds stable."""
        if self.integrator:
            return 1
        if self.step is not None or self.substeps is not None:
            return self.substeps or 1
        jacobian = _build_state_jacobian(self.traced, len(self.states))
        initial_jacobian = jacobian(self.initial_mean, self.neutral_controls).full()
        if np.isinf(initial_jacobian).any():
            i = np.isinf(initial_jacobian).any(axis=0).argmax()
            name = self.state_names[i]
            raise ModelError(
                f"the dynamics are infinitely steep at {name} = {self.initial_mean[i]:g}, as a root or a "
                f"division is at zero. Set states.{name}.initial to a typical value, and its std to that "
                "value's uncertainty"
            )
        max_rate = np.abs(np.linalg.eigvals(np.nan_to_num(initial_jacobian))).max()
        substep_count = max(1, int(np.ceil(step * max_rate / _RK4_STABLE_STEP)))
        if substep_count > MAX_SUBSTEPS:
            raise ModelError(
                f"the model is too stiff for steps of {step:g} s: its fastest time constant is "
                f"{1 / max_rate:.2g} s. Smooth its friction, or set planner.step to "
                f"{MAX_SUBSTEPS * _RK4_STABLE_STEP / max_rate:.2g} or less"
            )
        return substep_count


def _find_quaternions(variables: Sequence[State] | Sequence[Output]) -> dict[str, slice]:
    return {
        variable.component_of: slice(i, i + 4)
        for i, variable in enumerate(variables)
        if variable.component_of and variable.name == f"{variable.component_of}_w"
    }


@lru_cache(maxsize=16)
def _build_state_jacobian(traced: ca.Function, state_count: int) -> ca.Function:
    """(y, u) -> d dynamics / d states."""
    y, u = traced.sx_in()
    return ca.Function("jacobian", [y, u], [ca.jacobian(traced(y, u)[0], y)[:, :state_count]])


def _return_no_noise(*_: Namespace) -> Mapping[str, Any]:
    return {}
