"""A model file imports the modules in its directory."""

import os
import sys

import pytest

from dualctl.solver import ModelError, load_model
from dualctl.solver.modeling.loading import read_model_source

TEMPLATE = """\
{top_level}
from dualctl.solver import Control, Model, Output, Parameter, State
def dynamics(x, u, k):
    {in_function}
    return {{"speed": {gain} * u.force}}
model = Model(
    states=[State("speed")], controls=[Control("force")], outputs=[Output("speed")],
    parameters=[Parameter("mass", guess=2.0, std=1.0)], dynamics=dynamics,
    measure=lambda x, k: {{"speed": x.speed}},
)
"""


def write_model(directory, files, top_level="import geometry", gain="geometry.GAIN", in_function="pass"):
    source = TEMPLATE.format(top_level=top_level, gain=gain, in_function=in_function)
    for name, text in (files | {"robot.py": source}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "robot.py"


def get_gain(model):
    return float(model.traced([0.0, 2.0], 1.0)[0])


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"top_level": "from geometry import GAIN", "gain": "GAIN"},
        {"top_level": "from geometry import *", "gain": "GAIN"},
        {"top_level": "from . import geometry"},
        {"top_level": "lazy import geometry"},
        {"top_level": "lazy from geometry import GAIN", "gain": "GAIN"},
        {"top_level": "", "in_function": "import geometry"},
        {"top_level": "import parts.link", "gain": "parts.link.GAIN"},
        {"top_level": "import parts.link as link", "gain": "link.GAIN"},
        {"top_level": "from parts import link", "gain": "link.GAIN"},
    ],
    ids=str,
)
def test_two_models_keep_their_own_modules(tmp_path, arguments):
    package = {
        "parts/__init__.py": "",
        "parts/link.py": "from .joint import GAIN",
        "parts/joint.py": "from geometry import GAIN",
    }
    models = [
        load_model(
            write_model(tmp_path / str(gain), package | {"geometry.py": f"GAIN = {gain}"}, **arguments)
        )
        for gain in (2, 3)
    ]
    assert [get_gain(model) for model in models] == [2, 3]
    assert not {"geometry", "parts"} & sys.modules.keys()


def test_an_edit_takes_effect_even_with_the_same_size_and_time(tmp_path):
    path = write_model(tmp_path, {"geometry.py": "GAIN = 2"})
    source, status = read_model_source(path), (tmp_path / "geometry.py").stat()
    assert get_gain(load_model(path)) == 2
    (tmp_path / "geometry.py").write_text("GAIN = 3")
    os.utime(tmp_path / "geometry.py", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert get_gain(load_model(path)) == 3
    assert read_model_source(path) == source.replace("GAIN = 2", "GAIN = 3") != source


def test_a_sibling_does_not_shadow_the_standard_library_or_numpy(tmp_path):
    files = dict.fromkeys(("math.py", "numpy.py"), "raise RuntimeError")
    path = write_model(tmp_path, files, "import math, numpy", "math.sqrt(4) * numpy.cos(0)")
    assert get_gain(load_model(path)) == 2
    assert read_model_source(path) == path.read_text()


def test_a_sibling_may_define_a_dataclass(tmp_path):
    source = "import dataclasses\n@dataclasses.dataclass\nclass Link:\n    gain: 'float'\nGAIN = Link(2).gain"
    assert get_gain(load_model(write_model(tmp_path, {"geometry.py": source}))) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nGAIN = 1 / 0", r"geometry\.py, line 2: ZeroDivisionError"),
        ("\n\nGAIN = = 1", r"geometry\.py, line 3: SyntaxError"),
        ("import missing_module", r"geometry\.py, line 1: ModuleNotFoundError.*missing_module"),
    ],
)
def test_an_error_names_the_sibling_and_its_line(tmp_path, source, message):
    with pytest.raises(ModelError, match=message):
        load_model(write_model(tmp_path, {"geometry.py": source}))
