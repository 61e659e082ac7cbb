"""The page in headless Chromium, on real daemon and view processes."""

import re
import signal

import pytest
from playwright.sync_api import expect

from dualctl.daemon.recording.reader import Recording
from tests.support.daemon_process import DaemonProcess
from tests.support.daemons import SAMPLES
from tests.support.viewer import CHROMIUM_PATH, ViewProcess, launch_chromium

pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="install chromium")

TIMEOUT_MS = 120_000
MARKUP = "<img src=x onerror=window.isInjected=true>$$\\alpha$$"
MODEL_WITH_MARKUP = f"""
import dataclasses
from dualctl.solver.models import paper_create

states = [dataclasses.replace(state, unit={MARKUP!r}) for state in paper_create.model.states]
model = dataclasses.replace(paper_create.model, states=states)
"""
COUNT_DRAWN_POINTS = """([key, layer]) => {
    const views = window.Bokeh ? [...Bokeh.index] : [];
    const view = views.find((view) => view.model.renderers && view.el.closest(`#${key}`));
    return view?.model.renderers.find((renderer) => renderer.name === layer)?.data_source.data.x.length;
}"""


@pytest.fixture
def page():
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as browser:
        page, errors, hosts = browser.new_page(viewport={"width": 390, "height": 800}), [], set()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: hosts.add(request.url.split(":")[1]))
        yield page
    assert errors == []
    assert hosts == {"//127.0.0.1"}


def wait_for_layer(page, chart_key, layer):
    page.locator(f"#{chart_key}").scroll_into_view_if_needed()
    page.wait_for_function(COUNT_DRAWN_POINTS, arg=[chart_key, layer], polling=200)


def click_button(page, selector):
    """Repeats the click if the machine's load has made the page's snapshot too old for a command."""
    while True:
        with page.expect_response(re.compile("/command")) as response:
            page.click(selector)
        if "not sent" not in response.value.text():
            return


def apply_setting(page, key, value):
    page.select_option("#settings select", key)
    page.fill("#settings input", value)
    click_button(page, "#settings button")


def test_an_operator_calibrates_commands_and_stops_a_robot_across_a_restart(page, tmp_path):
    mode, stale_banner = page.locator("#mode"), page.locator("#stale")
    with ViewProcess() as view:
        page.goto(view.url)
        expect(stale_banner).to_contain_text("no daemon is running")

        with DaemonProcess("paper-create", "parameters.wheel_base.tolerance=0.004") as daemon:
            daemon.wait_for_status()
            expect(mode).to_have_text("idle")
            expect(page.locator("#calibration")).to_have_text("not calibrated")
            click_button(page, "#start")
            expect(page.locator("#calibration")).to_have_text("calibrated")
            expect(page.locator("#parameters-0")).to_contain_text("meets tolerance 0.004")
            shown_value = float(page.inner_text("#parameters-0 figcaption span").split()[0])
            assert shown_value == pytest.approx(0.26, abs=0.015)
            wait_for_layer(page, "states-0", "plan_interval")

            page.fill("#goal input[name=x]", "0.4")
            click_button(page, "#goal button")
            daemon.wait_for_status(lambda status: abs(status["state"]["x"] - 0.4) < 0.05)
            expect(page.locator("#states-0")).to_contain_text("goal 0.4")

            apply_setting(page, "planner.risk", "-1")
            expect(page.locator("#settings output")).to_contain_text(
                re.compile("planner.risk.*greater than 0")
            )
            apply_setting(page, "parameters.wheel_base.tolerance", "1e-5")
            expect(page.locator("#probing")).to_contain_text(
                re.compile(r"[1-9]\d* % of .* probing.*wheel_base")
            )

            page.locator("#events").scroll_into_view_if_needed()
            expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == 390
            page.click("#stop")
            daemon.wait_for_status(lambda status: status["mode"] == "idle")
            expect(mode).to_have_text("idle")

            apply_setting(page, "states.x.limits", "[-9, -8]")
            click_button(page, "#start")
            expect(page.locator("#fault")).to_contain_text(re.compile("limit: x is .* Move the robot back"))
            click_button(page, "#reset")
            expect(page.locator("#fault")).to_be_hidden()

            daemon.process.send_signal(signal.SIGSTOP)
            expect(stale_banner).to_contain_text("Stale data")
            expect(page.locator("#start")).to_be_disabled()

        page.click("#stop")
        expect(page.locator("#command-reply")).to_contain_text("Stop is NOT confirmed")
        expect(mode).to_have_text("unknown")

        (tmp_path / "model.py").write_text(MODEL_WITH_MARKUP)
        (tmp_path / "robot.toml").write_text('model = "model.py"\nloop.period = 0.06\n')
        with DaemonProcess(tmp_path / "robot.toml") as daemon:
            daemon.wait_for_status()
            expect(page.locator("#states-0 b")).to_have_text(f"x ({MARKUP})")
            expect(page.locator("#goal")).to_contain_text(MARKUP)
            click_button(page, "#start")
            expect(mode).to_have_text("running")
            wait_for_layer(page, "robot-0", "plan")
            assert page.locator("img").count() == 0
            page.keyboard.press("Escape")
            daemon.wait_for_status(lambda status: status["mode"] == "idle")
    expect(stale_banner).to_contain_text("`dualctl view` does not answer")
    assert "Traceback" not in view.stderr


def test_an_arm_is_drawn_in_space_and_rotates_by_dragging(page):
    get_points = COUNT_DRAWN_POINTS.replace(".x.length", ".x.join()")
    with DaemonProcess("paper-arm", "estimator.learning=false") as daemon, ViewProcess() as view:
        daemon.wait_for_status()
        page.goto(view.url)
        wait_for_layer(page, "robot-0", "links")
        grid_points = page.evaluate(get_points, ["robot-0", "ground"])
        plot = page.locator("#robot-0 .plot")
        plot.drag_to(plot, source_position={"x": 100, "y": 100}, target_position={"x": 200, "y": 100})
        assert page.evaluate(get_points, ["robot-0", "ground"]) != grid_points


def test_the_slider_scrubs_a_recording_of_the_first_release(page):
    path = SAMPLES / "recording-v1.mcap"
    ticks = [message for topic, message in Recording(path).messages() if topic == "/tick"]
    with ViewProcess(path) as view:
        page.goto(view.url)
        expect(page.locator("#states-2 figcaption span")).to_have_text(f"{ticks[-1]['state']['heading']:.4g}")
        for tick in (ticks[len(ticks) // 2], ticks[5]):
            page.locator("#slider").evaluate("(slider, time) => slider.value = time", tick["time"] + 1e-4)
            expect(page.locator("#states-2 figcaption span")).to_have_text(f"{tick['state']['heading']:.4g}")
            expect(page.locator("#mode")).to_have_text(tick["mode"])
        page.wait_for_function(f"(layer) => ({COUNT_DRAWN_POINTS})(layer) === 6", arg=["robot-0", "path"])
        assert page.locator("#stop").count() == 0
        page.click("#play")
        expect(page.locator("#details")).not_to_contain_text(f"{ticks[5]['time']:.2f} s")
