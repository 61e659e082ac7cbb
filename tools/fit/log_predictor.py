"""The predictor over logs, whose initial states and integration step come from the data."""

from collections.abc import Sequence

import numpy as np

from ...solver import Belief, Model, ModelError
from ...solver.identification.linearization import linearize_model
from ...solver.identification.predictor import Predictor, Segment
from ...solver.modeling.model import MAX_SUBSTEPS
from ...solver.modeling.variables import UNKNOWN_STATE_STD
from .segments import LogSegment

_ACCURATE_STEP = 0.025  # s, for sparse logs
_CONTRADICTION_STDS = 6.0  # between a model's initial state and the first measurements


class LogPredictor(Predictor):
    def __init__(self, model: Model, segments: Sequence[LogSegment], coordinates: np.ndarray) -> None:
        """`coordinates`, a rough estimate, determine the initial states and the integration step."""
        self.log_segments = segments
        priors = [_fit_initial_state(model, segment, coordinates) for segment in segments]
        pairs = zip(segments, priors, strict=True)
        super().__init__(
            [Segment(log.samples, log.commands, prior, log.middle_time) for log, prior in pairs], 1.0
        )
        self.initial_eigenvalues = np.linalg.eigvals(linearize_model(model, priors[0].mean).A)
        self.max_step = model.step or self._choose_integration_step()

    def _choose_integration_step(self) -> float:
        """Unmeasured speeds start at zero, which is where friction is stiffest."""
        fastest_rate = np.abs(self.initial_eigenvalues).max()
        stable_step = 2.0 / max(fastest_rate, 1e-12)
        if stable_step * 4 * MAX_SUBSTEPS < self.interval:
            raise ModelError(
                f"the model is too stiff for samples {self.interval:.3g} s apart: its fastest time constant "
                f"is {1 / fastest_rate:.2g} s. Check that the log's time is in seconds, or smooth friction"
            )
        requested_step = self.interval / self.model.substeps if self.model.substeps else np.inf
        return float(min(stable_step, requested_step, max(_ACCURATE_STEP, self.interval / 8)))


def _fit_initial_state(model: Model, segment: LogSegment, coordinates: np.ndarray) -> Belief:
    """The model's initial state if the log starts there; else a wide prior that fits the first outputs."""
    state_count, outputs = len(model.states), segment.samples[:, 1:]
    first_outputs = outputs[np.isfinite(outputs).argmax(axis=0), range(outputs.shape[1])]
    is_present = np.isfinite(first_outputs)
    mean = np.concatenate([model.initial_mean[:state_count], coordinates])
    std, is_known = model.initial_stds[:state_count], model.has_initial_value
    expected, _, H = linearize_model(model, mean)
    output_std = np.hypot(np.linalg.norm(H * std, axis=1), [output.noise for output in model.outputs])
    if not segment.starts_run or (np.abs(first_outputs - expected) > _CONTRADICTION_STDS * output_std).any():
        std, is_known = np.where(is_known, UNKNOWN_STATE_STD, std), np.zeros(state_count, bool)
    for _ in range(10):
        expected, _, H = linearize_model(model, mean)
        step = np.linalg.lstsq(
            (H * ~is_known)[is_present], np.nan_to_num(first_outputs - expected)[is_present], 1e-8
        )[0]
        mean[:state_count] += step
        if np.abs(step).max() < 1e-9:
            break
    variances = np.concatenate([std**2, np.ones(len(coordinates))])
    return Belief.from_moments(model, float(segment.samples[0, 0]), mean, np.diag(variances))
