"""Prediction errors over segments of data, for the live estimator and for `fit`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.matrices import get_triangle_size, pack_triangle, unpack_triangle
from ..compiler.native import compile_kernels
from ..estimation import actuators
from ..modeling.belief import Belief
from .friction import find_smoothed_friction
from .gauss_newton import invert_scaled
from .kernels import build_predictor_kernels
from .layout import Setting, create_layout, split_noise
from .prediction_errors import VARIANCE, PassInputs, Workspace, run_pass

_MIN_LATENCY_STEP = 0.002  # s


class Segment(NamedTuple):
    """Samples between which the state is continuous."""

    samples: np.ndarray
    """Rows of (time, outputs), with NaN for absent outputs. Angles are unwrapped."""
    commands: np.ndarray
    """Rows of (time, controls). Each holds until the next."""
    prior: Belief
    """Of the states at its time, given the parameters."""
    middle_time: float = 0.0
    """About which the commands' clock is stretched."""


class Residuals(NamedTuple):
    values: np.ndarray
    """Indexed [sample, output, field]. An absent output has variance 1 and zero elsewhere."""
    sensitivities: np.ndarray
    """Whitened d prediction / d unknowns, indexed [sample, output, column]."""
    final: Workspace
    """The filter after the last sample."""


class Predictor:
    def __init__(self, segments: Sequence[Segment], max_step: float) -> None:
        """`max_step` (s) bounds the integration step."""
        self.model = model = segments[0].prior.model
        self.segments, self.layout, self.max_step = segments, create_layout(model), max_step
        samples = np.concatenate([segment.samples for segment in segments])
        self.times, self.measured = samples[:, 0], samples[:, 1:]
        """One row per sample, with the segments end to end."""
        self.present = np.isfinite(self.measured)
        self.offsets = np.cumsum([0] + [len(segment.samples) for segment in segments])
        intervals = np.abs(np.diff(self.times))
        self.interval = float(np.median(intervals[intervals > 0])) if intervals.any() else max_step
        self._kernels = compile_kernels(build_predictor_kernels, ("propagate", "update"), model)
        low, high = model.finite_control_limits
        self._control_ranges = np.array([high + low, high - low]) / 2
        self._state_priors = [condition_on_parameters(segment.prior) for segment in segments]
        self._event_shifts, self._events = np.full(len(model.outputs), np.nan), []

    @property
    def sample_intervals(self) -> np.ndarray:
        """s, the mean for each output."""
        return max(float(np.ptp(self.times)), self.interval) / self.present.sum(axis=0).clip(1)

    def compute_residuals(
        self, setting: Setting, columns: np.ndarray | None = None, is_withheld: np.ndarray | None = None
    ) -> Residuals:
        """`columns` selects the sensitivities, as in `PassInputs`. Withheld samples are only predicted."""
        model, layout, values = self.model, self.layout, setting.values
        columns = np.full(layout.size, -1) if columns is None else columns
        is_withheld = np.zeros(len(self.times), bool) if is_withheld is None else is_withheld
        residuals = np.zeros((*self.measured.shape, 4))
        residuals[..., VARIANCE] = 1
        sensitivities = np.zeros((*self.measured.shape, columns.max() + 1))
        noise, latency = split_noise(model, setting.noise), layout.split_timing(values)[1]
        # Whole multiples of this step move the samples; the remainder is applied to first order.
        latency_step = max(_MIN_LATENCY_STEP, self.interval / 2)
        shifts = np.round(latency / latency_step) * latency_step
        shared = {
            "control_ranges": self._control_ranges,
            "noise": np.concatenate([noise.states, np.zeros(layout.delay), noise.white, noise.process_factor])
            ** 2,
            "colored_noise": np.concatenate([noise.colored, noise.correlation_time]),
            "friction_noise": np.concatenate([noise.friction, find_smoothed_friction(model).widths]),
            "offsets": np.concatenate([latency - shifts, values[layout.get_slice("bias")]]),
        }
        workspaces = []
        for index, (events, sample_indices) in enumerate(self._get_events(shifts)):
            segment, commands = self.segments[index], self.segments[index].commands
            if stretch := values[layout.stretch]:
                commands = commands.copy()
                commands[:, 0] += stretch * (commands[:, 0] - segment.middle_time)
            inputs = PassInputs(
                *self._kernels,
                layout=layout,
                max_step=self.max_step,
                start_time=segment.prior.time,
                middle_time=segment.middle_time,
                events=events,
                sample_indices=sample_indices,
                is_withheld=is_withheld,
                commands=commands,
                columns=columns,
                **shared,
            )
            workspaces[:] = [self._create_workspace(index, setting, columns)]
            run_pass(inputs, workspaces[0], residuals, sensitivities)
        return Residuals(residuals, sensitivities, workspaces[0])

    def get_final_belief(self, final: Workspace, parameter_covariance: np.ndarray) -> Belief:
        """The joint belief after the last sample. The parameters must have been the first columns."""
        model, state_count, output_count = self.model, len(self.model.states), len(self.model.outputs)
        transform = np.vstack([final.V[:state_count, : self.layout.delay], np.eye(self.layout.delay)])
        covariance = transform @ parameter_covariance @ transform.T
        packed = final.moments[model.size + output_count :][: get_triangle_size(state_count)]
        covariance[:state_count, :state_count] += unpack_triangle(packed, state_count)
        time = float(self._events[-1][0][-1, 0])
        return Belief.from_moments(model, time, final.moments[: model.size], covariance)

    def split_by_output(self, table: np.ndarray) -> list[np.ndarray]:
        """The columns of a table shaped like `measured`, each without its absent entries."""
        return [column[present] for column, present in zip(table.T, self.present.T, strict=True)]

    def _get_events(self, shifts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """By segment: its samples with each output moved `shifts` (s) earlier, and their row indices."""
        if not np.array_equal(shifts, self._event_shifts):
            self._event_shifts, self._events = shifts, []
            for segment, offset in zip(self.segments, self.offsets, strict=False):
                parts = []
                for shift in np.unique(shifts):
                    outputs = np.where(shifts == shift, segment.samples[:, 1:], np.nan)
                    indices = np.flatnonzero(np.isfinite(outputs).any(axis=1))
                    parts.append(
                        (np.column_stack([segment.samples[:, 0] - shift, outputs])[indices], indices)
                    )
                events, indices = map(np.concatenate, zip(*parts, strict=True))
                order = np.argsort(events[:, 0], kind="stable")
                self._events.append((events[order], indices[order] + offset))
        return self._events

    def _create_workspace(self, index: int, setting: Setting, columns: np.ndarray) -> Workspace:
        model, layout, segment = self.model, self.layout, self.segments[index]
        n, m, p, column_count = len(model.states), len(model.controls), len(model.outputs), columns.max() + 1
        coordinates, (gain, state_covariance) = setting.values[: layout.delay], self._state_priors[index]
        states = segment.prior.mean[:n] + gain @ (coordinates - segment.prior.mean[n:])
        P = np.diag([*np.zeros(n), *split_noise(model, setting.noise).colored ** 2])
        P[:n, :n] = state_covariance
        moments = np.concatenate([states, coordinates, np.zeros(p), pack_triangle(P)])
        V, is_selected = np.zeros((n + p, column_count)), columns[: layout.delay] >= 0
        V[:n, columns[: layout.delay][is_selected]] = gain[:, is_selected]

        workspace = np.zeros((actuators.WORKSPACE_ROW_COUNT, m))
        workspace[actuators.DELAY] = layout.split_timing(setting.values)[0]
        workspace[actuators.LAG] = setting.values[layout.get_slice("lag")]
        held = np.searchsorted(segment.commands[:, 0], segment.prior.time - workspace[actuators.DELAY]) - 1
        workspace[[actuators.RESPONSE, actuators.EFFORT]] = segment.commands[held.clip(0), 1 + np.arange(m)]
        return Workspace(
            moments=moments,
            scratch=moments.copy(),
            actuators=workspace,
            V=V,
            V_next=np.zeros((n, column_count)),
            E=np.zeros((p, column_count)),
            jacobian=np.zeros((n, model.size + m)),
            decay=np.zeros(p),
            dt=np.zeros(1),
            residual=np.zeros((p, 4)),
            H=np.zeros((p, model.size)),
            K=np.zeros((n + p, p)),
            whitening=np.zeros((p, p)),
            directions=np.full((2, p), np.nan),
        )


def condition_on_parameters(prior: Belief) -> tuple[np.ndarray, np.ndarray]:
    """d E[states] / d coordinates, and the states' covariance for known parameters."""
    n, covariance = len(prior.model.states), prior.covariance
    gain = covariance[:n, n:] @ invert_scaled(covariance[n:, n:])
    return gain, covariance[:n, :n] - gain @ covariance[n:, :n]
