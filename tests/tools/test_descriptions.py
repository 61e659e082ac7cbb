"""`init`, `check`, `export` and `fit` on robot descriptions."""

import re
import tomllib

import numpy as np
import pytest
import yaml

from dualctl.config import InputError
from dualctl.config.loading import load_config
from dualctl.daemon.control.builders import build_model, build_task
from dualctl.daemon.control.robot_description import describe_export
from dualctl.solver.modeling.rigid_body.importing import load_tree
from dualctl.tools.check.rigid_body import describe_base_parameters, find_regressor_sets
from dualctl.tools.export import add_payload_summary, render_export, select_export_format
from dualctl.tools.fit.pipeline import fit_logs
from dualctl.tools.manual.description_template import render_description_template
from tests.support.descriptions import EXAMPLE_URDF, TWO_LINK_URDF

PENDULUM_CONFIG = EXAMPLE_URDF.with_name("double_pendulum.toml")


def test_init_writes_a_config_whose_comments_are_valid_settings(tmp_path):
    (urdf := tmp_path / "my arm.urdf").write_text(EXAMPLE_URDF.read_text().replace("wrist_roll", "gripper"))
    (path := tmp_path / "arm.toml").write_text(text := render_description_template(urdf, path))
    config = load_config(path)
    assert (config.rigid_body.locked_joints, config.rigid_body.floor) == (["gripper"], 0)
    head, marker, tail = text.partition("## What follows")
    path.write_text(head + marker + re.sub("^# ", "", tail, flags=re.MULTILINE))
    explicit_config = load_config(path)
    task, explicit_task = (build_task(item, build_model(item)) for item in (config, explicit_config))
    assert explicit_config.controls["waist_effort"].limits == (-80, 80)
    assert explicit_task.control_weights == pytest.approx(task.control_weights, rel=1e-3)


def test_check_names_the_combinations_that_can_be_learned():
    model = build_model(load_config(PENDULUM_CONFIG))
    assert describe_base_parameters(model)["upper_inertia_yy"] == "upper_inertia_yy + 0.09 lower_mass"
    assert find_regressor_sets(model) == []
    model = build_model(load_config(PENDULUM_CONFIG, ['rigid_body.identify=["inertia", "payload"]']))
    sets = {tuple(group.names): group.combinations for group in find_regressor_sets(model)}
    assert sets["payload_moment_y",] == []
    assert sets["payload_moment_z", "lower_moment_z"] == ["payload_moment_z + lower_moment_z"]


def test_export_formats(tmp_path):
    (urdf := tmp_path / "arm.urdf").write_text(TWO_LINK_URDF)
    (path := tmp_path / "arm.toml").write_text('model = "arm.urdf"\nrigid_body.identify = ["payload"]')
    model = build_model(config := load_config(path))
    values = zip(model.parameter_names, [2.0, 0.2, 0, -0.1, *[0.03] * 3, 0, 0, 0], strict=True)
    reply = add_payload_summary(
        {
            "name": "arm",
            "calibrated": True,
            "parameters": {name: {"value": value, "std": 0.001} for name, value in values},
            "covariance": {"order": list(model.parameter_names), "matrix": (1e-6 * np.eye(10)).tolist()},
            **describe_export(config, model),
        }
    )
    assert reply["payload"]["center_of_mass"] == pytest.approx([0.1, 0, -0.05])
    assert yaml.safe_load(content := render_export(reply, ".yaml")[0]) == reply and content[:1] != b"{"
    assert tomllib.loads(render_export(reply, ".toml")[0].decode()) == reply
    (copy := tmp_path / "copy.urdf").write_bytes(render_export(reply, ".urdf")[0])
    assert load_tree(copy).links["payload"].inertia[:4] == pytest.approx([2, 0.2, 0, -0.1])
    with pytest.raises(InputError, match=r"\.json, \.toml"):
        select_export_format(tmp_path / "values.csv", as_toml=False)
    urdf.write_text(TWO_LINK_URDF.replace("2.0", "2.1"))
    with pytest.raises(InputError, match="has changed"):
        render_export(reply, ".urdf")


def test_fit_gives_the_published_values_of_a_real_arm(datasets):
    fit = fit_logs(load_config(PENDULUM_CONFIG), [datasets / "dfki_two_link_arm/designA_run01.csv"])
    published = {"upper_inertia_yy": 0.1079, "upper_moment_z": -0.3491, "lower_moment_z": -0.1111}
    assert {name: fit.parameters[name].value for name in published} == pytest.approx(published, rel=0.05)
