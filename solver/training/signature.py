"""The part of a policy file that identifies its model."""

from dataclasses import dataclass

from ..modeling.model import Model
from ..modeling.signature import draw_sample_points, evaluate_signature, matches_signature


@dataclass(frozen=True)
class Signature:
    """A model's names and samples of its dynamics. The field names are the file's keys."""

    states: list[str]
    controls: list[str]
    parameters: list[str]
    points: list[list[float]]
    """Rows of states, parameters in their coordinates, and controls."""
    values: list[list[float]]
    """The dynamics at each point."""
    model_step: float | None

    @classmethod
    def from_model(cls, model: Model) -> Signature:
        points = draw_sample_points(model)
        return cls(
            states=list(model.state_names),
            controls=list(model.control_names),
            parameters=list(model.parameter_names),
            points=[y + u for y, u in points],
            values=[evaluate_signature(model, point, dynamics_only=True) for point in points],
            model_step=model.step,
        )

    def describe_mismatch(self, model: Model) -> str | None:
        """How `model` differs from the stored one, or None if it does not."""
        for label, stored, actual in (
            ("states", self.states, model.state_names),
            ("controls", self.controls, model.control_names),
            ("parameters", self.parameters, model.parameter_names),
        ):
            if tuple(stored) != actual:
                return f"its {label} are {', '.join(stored)}, and this model's are {', '.join(actual)}"
        is_equivalent = model.step == self.model_step and all(
            matches_signature(model, (row[: model.size], row[model.size :]), values, dynamics_only=True)
            for row, values in zip(self.points, self.values, strict=True)
        )
        return None if is_equivalent else "the equations or their constants differ"
