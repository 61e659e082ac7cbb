import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dualctl.config import InputError
from dualctl.tools.logs import streams
from dualctl.tools.logs.columns import ColumnRequest
from dualctl.tools.logs.streams import read_stream

CLEAN_CSV = "t,torque,angle\n0,1.5,0.25\n0.5,-2,0.5\n1,3,0.75\n"
UNITS = {"time": "s", "torque": "N m", "angle": "rad"}


@pytest.fixture(scope="module")
def read_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.csv"

    def read_log(text, headers=None, scales=None, units=UNITS, body=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        signals = read_stream(path, ColumnRequest(units, headers or {}, scales or {}, body)).signals
        return {name: (signal.times.tolist(), signal.values.tolist()) for name, signal in signals.items()}

    return read_log


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", "   "),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("\n", "\n\n,,\n"),
        CLEAN_CSV.replace("-", "\u2212"),
        CLEAN_CSV.upper(),
        CLEAN_CSV.rstrip(),
        "\ufeff" + CLEAN_CSV,
        "# " + CLEAN_CSV,
        "Time and angle of the torque test\n\n" + CLEAN_CSV,
        CLEAN_CSV + "# stopped, by hand, at noon, today\n",
        CLEAN_CSV + "1.5,4",
        CLEAN_CSV + "1,3,0.75\n",
        CLEAN_CSV.replace("1,3", "t,torque,angle\n1,3"),
        CLEAN_CSV.replace("angle\n", "angle\ns,Nm,rad\n"),
        '"t","note, free","torque","angle"\n0,"a, b","1.5",0.25\n0.5,,-2,0.5\n1,c,3,0.75\n',
        "Angle [rad],Time (ms),Torque (N*m)\n0.25,0,1.5\n0.5,500,-2\n0.75,1000,3\n",
        "t,torque,angle\n1,3,0.75\n0.5,-2,0.5\n0,1.5,0.25\n",
        "t,torque,angle\n0,1.5,0.25\n1,3,0.75\n0.5,-2,0.5\n",
        "t,torque,angle\n0,1.5,\n0,NaN,0.25\n0.5,-2,0.5\n0.7,NA,\n1,3,0.75\n",
        "time,torque,angle\n1970-01-01 00:00:00,1.5,.25\n1970-01-01T00:00:00.5Z,-2,.5\n"
        "1970-01-01T01:00:01+01:00,3,.75\n",
    ],
)
def test_csv_dialects_parse_to_the_same_signals(read_log, text):
    assert read_log(text) == {
        "torque": ([0, 0.5, 1], [1.5, -2, 3]),
        "angle": ([0, 0.5, 1], [0.25, 0.5, 0.75]),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("t,torque,angle", "no numbers"),
        ("0,1,2\n1,2,3\n", "--column time=HEADER"),
        ("t,a,b\n0,1,2\n", "it has t, a, b"),
        (CLEAN_CSV.encode("utf-16"), "UTF-8"),
        (CLEAN_CSV.replace("\n0.5,-2", "\n\n0.5,oops"), "line 4: cannot read 'oops' in column torque"),
        (CLEAN_CSV.replace("\n0.5", "\n#DIV/0!"), "line 3: cannot read '#DIV/0!'"),
        (CLEAN_CSV.replace("-2", "inf"), "line 3"),
        (CLEAN_CSV.replace("-2", "1e99"), "line 3: torque is too large"),
        (CLEAN_CSV.replace("\n0.5", "\n"), "line 3: the row has no time"),
        (CLEAN_CSV.replace(".", ","), "line 2: more cells"),
        ("t;torque;angle\n0;1,234;1\n1;2,500;2\n", "line 2: cannot read '1,234'"),
        ("t;torque;angle\n0;1.234;0,5\n1;2,5;2\n", "line 2: cannot read '1.234'"),
        ("t,angle,angle\n0,1,2\n", "columns 2 and 3"),
        (CLEAN_CSV.replace("angle", "angle (counts)"), "--scale angle=FACTOR"),
        ("t,angle\n1717000000000,1\n1717000000010,2\n", "--scale time=ms"),
        ("t,angle\n" + "".join(f"{index % 50},1\n" for index in range(100)), "line 52: time goes back"),
    ],
)
def test_an_invalid_file_is_rejected_with_its_cause(read_log, text, message):
    with pytest.raises(InputError, match=r"log\.csv") as error:
        read_log(text)
    assert message in str(error.value)


def test_columns_and_scales_by_option_or_header(read_log):
    text = "stamp,cmd,Angle (deg)\n0,2,180\n1000,4,90\n"
    signals = read_log(text, {"time": "stamp", "torque": "CMD"}, {"time": "ms", "torque": 0.5})
    assert signals == {"torque": ([0, 1], [1, 2]), "angle": ([0, 1], [math.pi, math.pi / 2])}
    with pytest.raises(InputError, match="did you mean angle"):
        read_log(text, {"angel": "x"})
    with pytest.raises(InputError, match="--scale angle=mm"):
        read_log(text, scales={"angle": "mm"})


def test_names_that_differ_only_in_case_stay_distinct(read_log):
    assert list(read_log("t,q\n0,1\n", units={"time": "s", "q": "", "Q": ""})) == ["q"]


def test_samples_under_a_coarse_clock_are_spread(read_log):
    assert read_log("t,angle\n0,1\n0,2\n1,3\n1,4\n") == {"angle": ([0, 0.5, 1, 1.5], [1, 2, 3, 4])}


def test_a_file_over_the_size_limit_is_rejected(read_log, monkeypatch):
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="fit a part"):
        read_log(CLEAN_CSV)


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=20), st.sampled_from(",;\t| "))
def test_numbers_round_trip_with_any_separator(read_log, values, separator):
    text = f"t{separator}angle\n" + "".join(
        f"{index}{separator}{value!r}\n" for index, value in enumerate(values)
    )
    assert read_log(text)["angle"][1] == values


@given(st.text(',;\n\t "#.-1e\0', max_size=40))
def test_random_text_gives_numbers_or_an_input_error(read_log, text):
    try:
        signals = read_log("t,torque,angle\n" + text)
    except InputError as error:
        assert "log.csv" in str(error)
    else:
        assert all(np.isfinite(signal).all() for signal in signals.values())


def build_motive_export(rotation_type, axes, rotation, names=("rover",)):
    def format_row(start, get_cells):
        return ",".join([start, *(cell for name in names for cell in get_cells(name))]) + "\n"

    column_count = len(axes) + 3
    return (
        f"Format Version,1.23,Rotation Type,{rotation_type},Length Units,Millimeters\n\n"
        + format_row(",Type", lambda _: ["Rigid Body"] * column_count)
        + format_row(",Name", lambda name: [name] * column_count)
        + format_row(",", lambda _: ["Rotation"] * len(axes) + ["Position"] * 3)
        + format_row("Frame,Time (Seconds)", lambda _: [*axes, *"XYZ"])
        + format_row("0,0.0", lambda name: [*rotation, str(1000 * (1 + names.index(name))), "100", "2000"])
        + format_row("1,0.01", lambda _: [""] * column_count)
    )


POSE_UNITS = {"time": "s", "x": "m", "y": "m", "heading": "rad"}


@pytest.mark.parametrize(
    ("rotation_type", "axes", "rotation", "degrees"),
    [
        ("Quaternion", "XYZW", ["0", "0.7071", "0", "0.7071"], 90),
        ("YXZ", "YXZ", ["120", "0", "0"], 120),
        ("XYZ", "XYZ", ["180", "60", "180"], 120),  # the middle angle cannot pass 90 degrees
    ],
)
def test_motive_is_rotated_to_z_up_without_mirroring(read_log, rotation_type, axes, rotation, degrees):
    signals = read_log(build_motive_export(rotation_type, axes, rotation), units=POSE_UNITS)
    assert [signals[name][1][-1] for name in signals] == pytest.approx([1, -2, math.radians(degrees)])
    assert signals["x"][0] == [0]


def test_motive_with_several_bodies_requires_a_body_name(read_log):
    text = build_motive_export("YXZ", "YXZ", ["0"] * 3, ("rover", "wand"))
    assert read_log(text, units=POSE_UNITS, body="wand")["x"][1] == [2]
    with pytest.raises(InputError, match="rover, wand"):
        read_log(text, units=POSE_UNITS)
