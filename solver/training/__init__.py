"""Policies learned from black-box rollouts (Petrik and Kyrki)."""

from .environment_task import EnvironmentTask
from .evaluation import Evaluation, evaluate
from .evolution import Recipe, train
from .model_task import ModelTask, TaskSpec
from .policy import TrainedPolicy
from .step_task import StepTask

__all__ = [
    "EnvironmentTask",
    "Evaluation",
    "ModelTask",
    "Recipe",
    "StepTask",
    "TaskSpec",
    "TrainedPolicy",
    "evaluate",
    "train",
]
