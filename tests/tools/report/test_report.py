import math
import re
from html.parser import HTMLParser

import mujoco
import numpy as np
import pytest

from dualctl.config.loading import load_config
from dualctl.daemon.control.controller import Controller
from dualctl.daemon.description import describe_frames
from dualctl.daemon.plan_sampler import PlanSampler
from dualctl.daemon.recording.recorder import Recorder
from dualctl.daemon.runtime.pacing import Slot
from dualctl.drivers.interface import Reading, Sample
from dualctl.solver import Belief
from dualctl.solver.modeling.rigid_body.importing import load_tree
from dualctl.solver.models import paper_arm
from dualctl.tools.fit.pipeline import fit_logs
from dualctl.tools.fit.plot import render_fit_page
from dualctl.tools.plotting.assessment import build_correlation_section, build_residual_section
from dualctl.tools.report.description import Description, Frame
from dualctl.tools.report.kinematics import compute_origins, get_frames
from dualctl.tools.report.recorded_run import RecordedRun
from dualctl.tools.report.report import write_report
from dualctl.tools.report.robot_chart import build_robot_chart
from dualctl.tools.report.run_charts import RunCharts
from tests.support.daemons import SAMPLES, SimulatedRobot

MARKUP = "<script>alert(1)</script>"
ARM_XML = """<mujoco><worldbody>
<body name="upper" pos="0 0 0.3" euler="20 0 10"><joint name="shoulder" axis="0 1 0"/><geom size="0.05"/>
<body name="fore" pos="0.4 0 0"><joint name="slide" type="slide" axis="1 0 1" ref="0.1"/><geom size="0.05"/>
<body name="hand" pos="0.2 0.1 0"><joint name="wrist" axis="1 1 0"/><geom size="0.05"/>
<site name="tip" pos="0 0.1 0.2"/></body></body></body></worldbody></mujoco>"""


class PageContent(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data} "


def record_planned_run(directory, seconds, *settings):
    robot = SimulatedRobot(*settings)
    sampler, run_info = PlanSampler(robot.controller), {"plant": "simulated", "observing": False}
    recorder = Recorder(robot.controller, directory, run_info, robot.post_event, plan_sampler=sampler)
    robot.start()
    robot.post_event("lost", MARKUP)
    tick = robot.run(seconds, recorder, then=lambda: (sampler.sample_if_due(), recorder.write_pending()))
    recorder.finish()
    return recorder.paths, tick


def test_the_page_of_a_run_is_self_contained_and_keeps_text_as_text(tmp_path):
    paths, tick = record_planned_run(tmp_path, 8.0, "parameters.wheel_base.tolerance=0.004")
    (tmp_path / "run.html").write_text("a colleague's file")
    summary = write_report(paths, tmp_path / "run.html")
    assert summary["page"] == str(tmp_path / "run-2.html")
    page = PageContent((tmp_path / "run-2.html").read_text())
    assert "script" not in page.tags and MARKUP in page.text
    assert len(page.links) > 20 and all(link.startswith(("#", "data:")) for link in page.links)
    assert "Calibrated: every tolerance is met" in page.text and "tolerance = 0.004" in page.text
    assert f"met: {tick.parameters['wheel_base'].std / 0.004:.3g} times" in page.text
    assert RecordedRun(paths).covariance == pytest.approx(tick.belief.parameter_covariance)


def test_a_recording_holds_the_plan_goal_fence_limits_and_predictions(tmp_path):
    settings = "task.goal.x=0.8", "task.fence=2", "task.obstacles=[{center=[0.4, 0.05], radius=0.1}]"
    paths, _ = record_planned_run(tmp_path, 6.0, *settings, "parameters.wheel_base.tolerance=0.004")
    history = RecordedRun(paths).history
    charts = RunCharts(history, 1.0, 15.0, 400)
    x_chart, robot_chart = charts.build_state_charts()[0], build_robot_chart(charts)
    assert set(x_chart.layers["goal"][1][np.isfinite(x_chart.layers["goal"][1])]) == {0.8}
    assert x_chart.layers["plan"][0, 0] <= 1.0 < 2.0 < x_chart.layers["plan"][0, -1]
    assert np.hypot(*robot_chart.layers["fence"]) == pytest.approx(2, abs=0.02)
    assert robot_chart.layers["obstacle"].mean(axis=1) == pytest.approx([0.4, 0.05], abs=0.01)
    assert charts.build_control_charts()[0].note == "limits -0.5 to 0.5"

    window = RunCharts(history, 6.0, 4.0, 400).window
    errors = window["measurement", "x"].last - window["prediction", "x"].last
    # Process noise of 0.002 m per step dominates the sensor's 0.001 m.
    assert errors / window["surprise", "x"].last == pytest.approx(0.0024, rel=0.25)


def test_an_observed_run_shows_the_controls_that_the_robot_reported(tmp_path):
    controller = Controller(load_config("paper-create"), observing=True)
    recorder = Recorder(controller, tmp_path, {"plant": "hardware", "observing": True}, print)
    for index in range(20):
        now = 0.06 * index
        controls = [Sample(now, {"right": 0.01 * index, "left": -0.1})] * (index % 2 == 0)
        controller.step(now, Reading([Sample(now, {"x": 0.0, "y": 0.0, "heading": 0.0})], controls))
        recorder.after_tick(controller.build_tick(), Slot(now, 0.0, 0))
    recorder.write_pending()
    recorder.finish()
    history = RecordedRun(recorder.paths).history
    right, left = RunCharts(history, history.end_time, math.inf, 400).build_control_charts()
    assert right.layers["value"][1] == pytest.approx(0.02 * (np.arange(20) // 2))
    assert left.layers["value"][1] == pytest.approx(-0.1)


def test_a_first_release_recording_gets_both_pages(tmp_path):
    path, config = SAMPLES / "recording-v1.mcap", load_config("paper-create")
    summary = write_report([path], tmp_path / "run.png", with_page=True)
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert "This recording has no predictions" in (tmp_path / "run.html").read_text()
    page = PageContent(render_fit_page(fit_logs(config, [path]), config))
    value = float(re.search(r"wheel_base\s+([\d.]+) ±", page.text)[1])
    assert value == pytest.approx(summary["parameters"]["wheel_base"]["value"], abs=0.01)
    assert re.search(r"wheel_base.* 0.006 +(not )?met", page.text)  # 2 % of the guess's std
    assert "prediction against measurement" in page.text and "Residuals" in page.text


def test_correlated_parameters_and_residuals_are_named():
    covariance = np.array([[4.0, -5.88, 0.0], [-5.88, 9.0, 0.3], [0.0, 0.3, 1.0]])
    section = build_correlation_section(["mass", "drag", "bias"], covariance)
    assert "hardly separate mass and drag." in section.paragraphs[0]
    assert [[cell.text for cell in row[1:]] for row in section.table.rows] == [["-0.98"], ["+0.00", "+0.10"]]

    white = np.random.default_rng(1).normal(size=20_000)
    section = build_residual_section({"x": white, "y": (white[1:] + white[:-1]) / 2**0.5}, None)
    assert "The residuals of y are correlated" in section.paragraphs[0]
    assert section.charts[1].layers["value"][1, :2] == pytest.approx([0.5, 0.0], abs=0.03)


def test_the_drawn_arm_agrees_with_mujoco(tmp_path):
    (tmp_path / "arm.xml").write_text(ARM_XML)
    frames = [Frame(**frame) for frame in describe_frames(load_tree(tmp_path / "arm.xml"))]
    model = mujoco.MjModel.from_xml_string(ARM_XML)
    data = mujoco.MjData(model)
    data.qpos = 0.7, 0.3, -1.1
    mujoco.mj_kinematics(model, data)
    states = {f"{model.joint(index).name}_position": data.qpos[[index]] for index in range(3)}
    np.testing.assert_allclose(
        compute_origins(frames, states)[:4, 0], [*data.xpos[1:], data.site_xpos[0]], atol=1e-9
    )


def test_the_drawn_two_link_arm_ends_at_the_models_tip():
    model = paper_arm.model
    description = Description(
        states={name: {} for name in model.state_names}, controls={}, parameters={}, outputs={}
    )
    frames = get_frames(description, {parameter.name: parameter.guess for parameter in model.parameters})
    mean = np.concatenate([[0.4, -1.2], Belief.prior(model).mean[2:]])
    tip_x, tip_y = model.traced(mean, [0, 0])[1].full()[:2, 0]
    origins = compute_origins(frames, {"angle1": mean[:1], "angle2": mean[1:2]})
    assert origins[3, 0] == pytest.approx([tip_x, 0, tip_y])
