"""Loading driver plug-ins, their options, and their failures."""

import sys

import pytest

from dualctl.config import InputError
from dualctl.config.devices import resolve_driver_kind
from dualctl.config.loading import parse_toml, validate_config
from dualctl.daemon.recording.format import serialize_config
from dualctl.drivers import DeviceError, registry
from tests.support.driver_rig import DriverLoop, create_config

PLUGIN = """
from dualctl.drivers import DriverOptions, Reading, Sample

class Options(DriverOptions):
    gain: float
    failing_method: str = ""

class Driver:
    def __init__(self, options):
        self.options, self.force = options, None
    def read(self, now):
        if self.options.failing_method == "read" and self.force:
            raise OSError("bus error")
        return Reading([Sample(now, {"x": self.options.gain * (self.force or 0)})])
    def write(self, now, controls):
        self.force = controls and controls["force"]
        if self.options.failing_method == "write" and self.force:
            raise OSError("bus error")
    def close(self):
        self.force = None

def open_driver(config):
    return Driver(Options.from_config(config))

def halt(config):
    raise OSError("no such bus")
"""
PUSH = {"force": 1.5}


@pytest.fixture(autouse=True)
def restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def create_plugin_config(directory, source=PLUGIN, **options):
    (path := directory / "plugin.py").write_text(source)
    return create_config(str(path), driver={"options": options, "delay": 0.01})


def test_file_plugin_gets_typed_options_and_its_commands_are_reported_as_applied(tmp_path):
    loop = DriverLoop(registry.open_driver(create_plugin_config(tmp_path, gain=2))).run(0.03)
    assert loop.controls == []
    write_time = loop.run(0.015, PUSH).now
    loop.run(0.03)
    assert loop.get_samples("x")[-2][1] == 3.0
    assert loop.controls == [(write_time + 0.01, PUSH), (pytest.approx(write_time + 0.025), {"force": 0})]


def test_controls_that_the_plugin_reports_replace_the_commands(tmp_path):
    source = PLUGIN.replace("or 0)})])", 'or 0)})], [Sample(now, {"force": 0.5})])')
    loop = DriverLoop(registry.open_driver(create_plugin_config(tmp_path, source, gain=1))).run(0.045, PUSH)
    assert [sample.values for sample in loop.controls] == 3 * [{"force": 0.5}]


def test_entry_point_plugin(tmp_path, monkeypatch):
    (tmp_path / "acme_driver.py").write_text(PLUGIN)
    (metadata := tmp_path / "acme-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[dualctl.drivers]\nacme = acme_driver\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert resolve_driver_kind("acme", tmp_path) == "acme"
    assert "acme_driver" not in sys.modules
    with pytest.raises(InputError, match=r"driver\.kind.*'acne'.*remote.*acme"):
        resolve_driver_kind("acne", tmp_path)
    driver = registry.open_driver(create_config("acme", driver={"options": {"gain": 4}}))
    assert DriverLoop(driver).run(0.03, PUSH).get_samples("x")[-1][1] == 6.0


def test_plugin_can_import_a_module_beside_it(tmp_path):
    (tmp_path / "plugin_protocol.py").write_text(PLUGIN)
    config = create_plugin_config(tmp_path, "from plugin_protocol import Options, halt, open_driver", gain=1)
    assert DriverLoop(registry.open_driver(config)).run(0.03, PUSH).get_samples("x")[-1][1] == 1.5


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, r"driver\.options\.gain: this driver requires"),
        ({"gain": "high"}, r"driver\.options\.gain: .*number.*'high'"),
        ({"gain": 1, "gian": 1}, r"driver\.options\.gian: unknown key; did you mean gain\?"),
    ],
)
def test_invalid_options_name_the_key(tmp_path, options, expected_message):
    with pytest.raises(InputError, match=rf"plugin\.py: {expected_message}"):
        registry.validate_driver(create_plugin_config(tmp_path, **options))


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("def broken(:", r"SyntaxError.*line 1"),
        ("\nimport missing_library", r"missing_library.*plugin\.py, line 2"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def open_driver(config): pass", r"no function `halt\(config\)`"),
        ("open_driver = halt = repr\nclass Options: pass", "must subclass"),
        ("open_driver = halt = repr", "returned str, which has no method `read`"),
    ],
)
def test_invalid_plugin_is_described(tmp_path, source, expected_message):
    with pytest.raises(InputError, match=rf"driver\.kind.*{expected_message}"):
        registry.open_driver(create_plugin_config(tmp_path, source))


def test_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.py: No such file"):
        registry.open_driver(create_config(str(tmp_path / "absent.py")))


def test_exception_in_halt_is_a_device_error(tmp_path):
    with pytest.raises(DeviceError, match=r"`halt`.*no such bus \(plugin\.py, line 26\)"):
        registry.halt(create_plugin_config(tmp_path, gain=1))


@pytest.mark.parametrize("method", ["read", "write"])
def test_exception_in_a_tick_is_a_fault_that_keeps_the_motors_off_until_reset(tmp_path, method):
    loop = DriverLoop(registry.open_driver(create_plugin_config(tmp_path, gain=1, failing_method=method)))
    assert loop.run(0.15, PUSH).cause == "driver"
    assert f"`{method}`" in loop.fault.message and "bus error" in loop.fault.message
    assert loop.get_samples("x")[-1][1] == 0
    loop.reset()
    assert loop.run(0.03).fault is None


def test_wiring_test_factory(tmp_path):
    source = PLUGIN + "def create_wiring_test(config, start_time):\n    yield {'force': start_time}\n"
    config = create_plugin_config(tmp_path, source, gain=1)
    assert next(registry.get_wiring_test_factory(config)(config, 2.0)) == {"force": 2.0}
    assert registry.get_wiring_test_factory(create_config("remote")) is None
    assert registry.get_wiring_test_factory(create_config("simulated")) is None


@pytest.mark.parametrize("kind", ["plugin.py", "not_installed"])
def test_recorded_config_parses_without_the_plugin(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plugin.py").write_text("open('executed', 'w').close()")
    config = create_config(kind, driver={"options": {"gain": 1.0, "pins": {"enable": [1, 2]}}})
    assert (
        validate_config(parse_toml(serialize_config(config), "recording"), "recording").driver
        == config.driver
    )
    assert not (tmp_path / "executed").exists()
