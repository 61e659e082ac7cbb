"""Models, their compilation, the estimator and the planner. No devices, sockets or config files."""

from .estimation.estimator import Estimator
from .identification.nuisance import Nuisance
from .modeling.belief import Belief, Estimate
from .modeling.expressions import evaluate_expressions
from .modeling.loading import load_model
from .modeling.model import Model
from .modeling.quaternions import Quaternion
from .modeling.simulation import Simulation
from .modeling.symbol import solve
from .modeling.variables import Control, Expression, ModelError, Output, Parameter, State
from .planning.planner import Planner
from .planning.task import Obstacle, Reference, Task

__all__ = [
    "Belief",
    "Control",
    "Estimate",
    "Estimator",
    "Expression",
    "Model",
    "ModelError",
    "Nuisance",
    "Obstacle",
    "Output",
    "Parameter",
    "Planner",
    "Quaternion",
    "Reference",
    "Simulation",
    "State",
    "Task",
    "evaluate_expressions",
    "load_model",
    "solve",
]
