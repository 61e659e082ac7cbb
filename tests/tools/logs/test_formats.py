"""Spreadsheets, MATLAB and Parquet files, columns by index, and trackers' dropouts."""

import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from dualctl.config import InputError
from dualctl.tools.logs.columns import ColumnRequest
from dualctl.tools.logs.streams import read_stream

COLUMNS = {"t": [0, 0.5, 1, 1.5], "torque": [1.5, -2, 3, 1.25e-11], "angle": [0.25, 0.5, 0.75, 1]}
ROWS = list(zip(*COLUMNS.values(), strict=True))
EXPECTED = {name: (COLUMNS["t"], COLUMNS[name]) for name in ("torque", "angle")}
UNITS = {"time": "s", "torque": "N m", "angle": "rad"}
INDICES = {"time": "1", "torque": "2", "angle": "3"}
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def read_log(path, headers=None, **options):
    signals = read_stream(path, ColumnRequest(UNITS, headers or {}, {}, **options)).signals
    return {name: ((times - times[0]).tolist(), values.tolist()) for name, (times, values) in signals.items()}


def write_text(directory, text):
    (path := directory / "log.csv").write_text(text)
    return path


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        BODY.replace(",", "  "),
        BODY.replace(",", ";").replace(".", ","),
        "Run 3 of the torque test\n\n" + BODY,
        "Run 3,,\n,,\n" + BODY,
        "a,b,c\n" + BODY,
        "a,b,c\ns,Nm,rad\n" + BODY,
        "angle,t,torque\n" + BODY,
    ],
)
def test_columns_by_index_with_or_without_a_header(tmp_path, text):
    assert read_log(write_text(tmp_path, text), INDICES) == EXPECTED


def test_a_sample_period_replaces_the_time_column(tmp_path):
    path = write_text(tmp_path, "n,torque,angle\n" + BODY)
    assert read_log(path, period=0.5) == EXPECTED
    with pytest.raises(InputError, match="--period"):
        read_log(path)
    assert read_log(write_text(tmp_path, BODY), {"torque": "2", "angle": "3"}, period=0.5) == EXPECTED
    lost_sample = write_text(tmp_path, "note,n,angle\n,0,1\n,1,\n,2,3\n")
    assert read_log(lost_sample, period=0.5) == {"angle": ([0, 1], [1, 3])}


def test_a_spreadsheet_with_a_title_units_and_other_sheets(tmp_path):
    rows = [["Swing test"], [], ["Time", "Torque", "Angle"], ["ms", "Nm", "rad"]]
    sheets = {"Notes": [["The angle is relative"]], "Log": rows + [[1000 * t, *rest] for t, *rest in ROWS]}
    assert read_log(write_workbook(tmp_path / "one.xlsx", sheets)) == EXPECTED
    start = datetime.datetime(2024, 5, 31)
    sheets["Dated"] = [list(COLUMNS)] + [[start + datetime.timedelta(seconds=t), *rest] for t, *rest in ROWS]
    path = write_workbook(tmp_path / "two.xlsx", sheets)
    with pytest.raises(InputError, match=r"sheets Log, Dated .* --sheet"):
        read_log(path)
    assert read_log(path, sheet="Dated") == EXPECTED


def test_matlab_vectors_structs_and_matrices(tmp_path):
    path = tmp_path / "log.mat"
    for variables, headers in (
        (COLUMNS | {"gain": 3.0, "note": "text"}, {}),
        ({"log": COLUMNS}, {}),
        ({"log": COLUMNS, "other": [1, 2]}, {"time": "log.t", "torque": "log.torque", "angle": "log.angle"}),
        ({"data": np.array(ROWS)}, INDICES),
        ({"t": COLUMNS["t"], "y": np.array(ROWS).T}, {"torque": "y[2]", "angle": "y[3]"}),
    ):
        savemat(path, variables)
        assert read_log(path, headers) == EXPECTED
    savemat(path, COLUMNS | {"angle": [1, 2]})
    with pytest.raises(InputError, match="angle has 2"):
        read_log(path)


def test_parquet_with_numbers_dates_and_structs(tmp_path):
    path, frame = tmp_path / "log.parquet", pl.DataFrame(COLUMNS, strict=False)
    frame.write_parquet(path)
    assert read_log(path) == EXPECTED
    frame.select(
        pl.struct("angle").alias("joint"),
        "torque",
        time=(pl.col("t") * 1e3).cast(pl.Int64).cast(pl.Datetime("ms")),
    ).write_parquet(path)
    assert read_log(path, {"angle": "joint.angle"}) == EXPECTED


@pytest.mark.parametrize("name", ["log.mat", "log.xlsx", "log.parquet", "log.db3", "log.mcap.zstd"])
@pytest.mark.parametrize("text", ["", 50 * BODY])
def test_a_file_of_another_format_is_rejected_by_name(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        read_log(tmp_path / name)


def read_poses(path, names=("x", "y", "heading"), **options):
    return read_stream(
        path,
        ColumnRequest({"time": "s"} | {n: "m" if n in "xyz" else "rad" for n in names}, {}, {}, **options),
    )


def write_motive_export(directory, positions, quaternions, version="1.23"):
    labels = ("Type", "Name", "ID") if version == "1.23" else ("", "", "")
    lines = [f"Format Version,{version},Rotation Type,Quaternion,Length Units,Meters", ""]
    lines += [
        f",{label}" + 7 * f",{cell}" for label, cell in zip(labels, ("Rigid Body", "rover", "1"), strict=True)
    ]
    lines += ["," + 4 * ",Rotation" + 3 * ",Position", "Frame,Time,X,Y,Z,W,X,Y,Z"]
    rows = np.column_stack(
        [np.arange(len(positions)), np.arange(len(positions)) / 100, quaternions, positions]
    )
    return write_text(directory, "\n".join(lines + [",".join(map(str, row)) for row in rows.tolist()]))


HEADINGS = np.linspace(0.1, 3, 50)
X, Y, HEIGHT = 2 + np.sin(HEADINGS), 3 - np.cos(HEADINGS), np.full(50, 0.1)


@pytest.mark.parametrize("version", ["1.21", "1.23"])
@pytest.mark.parametrize(("up", "positions"), [("y", [X, HEIGHT, -Y]), ("z", [X, Y, HEIGHT])])
def test_motive_with_either_axis_up_and_zeros_for_lost_frames(tmp_path, version, up, positions):
    positions, quaternions = np.column_stack(positions), Rotation.from_euler(up, HEADINGS[:, None]).as_quat()
    positions[10:15], quaternions[10:13], quaternions[13:15] = 0, 0, [0, 0, 0, 1]
    stream = read_poses(write_motive_export(tmp_path, positions, quaternions, version))
    expected = np.delete([X, Y, HEADINGS], np.s_[10:15], axis=1)
    assert np.array([signal.values for signal in stream.signals.values()]) == pytest.approx(expected)
    assert stream.dropout_count == 5


def test_motive_motion_in_a_possibly_vertical_plane_needs_the_up_axis(tmp_path):
    quaternions = Rotation.from_euler("z", HEADINGS[:, None]).as_quat()
    path = write_motive_export(tmp_path, np.column_stack([X, Y, HEIGHT]), quaternions)
    with pytest.raises(InputError, match=r"mocap\.up=y"):
        read_poses(path, ("x", "z"))
    assert read_poses(path, ("x", "z"), up="y").signals["z"].values == pytest.approx(Y)


def test_zero_and_frozen_poses_are_dropped_but_a_rest_at_zero_is_not(tmp_path):
    def read_rows(rows):
        lines = [",".join(map(str, [time, *row])) for time, row in enumerate(rows.tolist())]
        return read_poses(write_text(tmp_path, "\n".join(["t,x,y,heading", *lines])))

    poses = np.column_stack([X, Y, HEADINGS])
    assert read_rows(np.vstack([np.zeros((20, 3)), poses - poses[0]])).dropout_count == 0
    frozen = poses.copy()
    frozen[21:35] = poses[20]
    assert read_rows(frozen).signals["x"].times.tolist() == [*range(21), *range(35, 50)]
    poses[:2] = poses[20:35] = 0
    stream = read_rows(poses)
    assert stream.dropout_count == 17
    assert stream.signals["x"].times.tolist() == [*range(2, 20), *range(35, 50)]
