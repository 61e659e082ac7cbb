"""What `check` says of a robot description. Its dynamics are linear in the unknowns, so no run is needed."""

import math

import numpy as np

from ...config.schema import Config
from ...solver import Model
from ...solver.modeling.rigid_body.model import RigidBodyModel
from .identifiability import UnidentifiableSet, find_coupled_groups, format_sum


def find_regressor_sets(model: RigidBodyModel) -> list[UnidentifiableSet]:
    """From the null space of the regressor."""
    names = [name for name in model.parameter_names if name in model.regressor.file_values]
    base = model.regressor.find_base_parameters(names)
    rows = np.zeros((len(base.independent), len(names)))
    rows[:, [names.index(name) for name in base.independent]] = np.eye(len(rows))
    rows[:, [names.index(name) for name in base.dependent]] = base.weights
    is_shared = rows[base.weights.any(axis=1)] != 0
    coupling = (is_shared.T @ is_shared) | np.diag([name in base.dependent for name in names])
    sets = []
    for group in find_coupled_groups(coupling.astype(float)):
        group_names = [names[i] for i in group]
        combinations = [format_sum(group_names, row) for row in rows[:, group] if row.any()]
        sets.append(UnidentifiableSet(group_names, len(combinations), combinations))
    return sets


def describe_base_parameters(model: Model) -> dict[str, str]:
    """By each unknown of `identify = ["inertia"]`: the sum of standard parameters that it stands for."""
    if not isinstance(model, RigidBodyModel):
        return {}
    base = model.unknowns.base
    return {
        name: format_sum([name, *base.dependent], np.append(1.0, weights))
        for name, weights in zip(base.independent, base.weights, strict=True)
        if name in model.unknowns.link_stds or weights.any()
    }


def describe_assumptions(config: Config, model: RigidBodyModel) -> list[str]:
    """The limits that neither the file nor the config gives."""
    controls, warnings = {control.name: control for control in model.controls}, []
    for joint in model.tree.joints:
        name = f"{joint.name}_effort"
        is_configured = name in config.controls and config.controls[name].limits
        if name in controls and math.isinf(joint.effort_limits[1]) and not is_configured:
            warnings.append(
                f"{joint.name} has no effort limit in the file, so {controls[name].limits[1]:.3g} "
                f"{controls[name].unit} is assumed. Priors and gains scale with it: give it in the file."
            )
    if config.rigid_body.floor is None:
        warnings.append("rigid_body.floor is not set, so probing takes no account of a table or floor.")
    return warnings
