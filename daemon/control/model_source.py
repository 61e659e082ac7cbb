"""Loads the source text of a user's model file."""

from pathlib import Path

from ...config.schema import Config
from ...solver.modeling.loading import read_model_source


def load_model_source(config: Config) -> str:
    """Empty for a built-in model, and for a file that cannot be read."""
    try:
        if config.has_description:
            return Path(config.model).read_text("utf-8", "replace")
        return read_model_source(Path(config.model)) if config.model.endswith(".py") else ""
    except OSError:
        return ""
