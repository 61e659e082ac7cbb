"""The built-in models: one module each, named like its preset, and written as users write theirs."""

from importlib import import_module

from ..modeling.model import Model


def get_built_in_model(name: str) -> Model:
    return import_module(f".{name.replace('-', '_')}", __name__).model
