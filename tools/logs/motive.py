"""Reads OptiTrack Motive's CSV export."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
lazy from scipy.spatial.transform import Rotation

from ...config import InputError
from .cells import Cells, split_cells
from .columns import TIME, ColumnRequest, Table
from .poses import build_orientation_columns, is_unit_quaternion

_SIGNATURE = re.compile(r'^[ "]*Format Version[ "]*([,;\t])', re.IGNORECASE | re.MULTILINE)
_MAX_TITLE_CHARACTERS = 2000
_PREAMBLE_LINES = 30
# A quarter turn about X takes Motive's Y-up frame to Z-up without mirroring it.
_Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_MIN_TURN = 0.1  # rad, RMS, for rotation to show the vertical
_MAX_VERTICAL_RATIO = 0.2  # of the motion along or of one axis to that of the other


def is_motive_export(text: str) -> bool:
    return bool(_SIGNATURE.search(text, 0, _MAX_TITLE_CHARACTERS))


def read_motive(path: Path, text: str, request: ColumnRequest) -> Table:
    """One rigid body's pose with Z up: x, y, z and the columns of `build_orientation_columns`."""
    signature = next(_SIGNATURE.finditer(text))
    separator, settings_index = signature[1], text.count("\n", 0, signature.start())
    lines = text.split("\n", _PREAMBLE_LINES)[:_PREAMBLE_LINES]
    preamble = [split_cells(line, separator) for line in lines]
    header_index = next((index for index, row in enumerate(preamble) if row[:1] == ["Frame"]), 0)
    # Version 1.21 does not label these rows, and later ones add rows before the last.
    descriptions = [row for row in preamble[settings_index + 1 : header_index] if any(row)]
    if len(descriptions) < 3:
        raise InputError(f"{path}: Motive's header rows are incomplete; export again with headers on")
    settings = dict(zip(preamble[settings_index][::2], preamble[settings_index][1::2], strict=False))
    bodies: dict[str, dict[str, int]] = {}
    rows = *descriptions[:2], descriptions[-1], preamble[header_index]
    for column, (kind, name, quantity, axis) in enumerate(zip(*rows, strict=False)):
        if kind == "Rigid Body" and quantity in ("Position", "Rotation"):
            bodies.setdefault(name, {})[f"{quantity} {axis}"] = column
    indices = bodies[_select_body(path, list(bodies), request.body)]
    order = settings.get("Rotation Type", "Quaternion")
    rotation_axes = "XYZW" if order == "Quaternion" else order
    required_headers = [f"Position {axis}" for axis in "XYZ"] + [f"Rotation {axis}" for axis in rotation_axes]
    if not indices.keys() >= set(required_headers) or sorted(rotation_axes)[-3:] != list("XYZ"):
        raise InputError(f"{path}: the body lacks some of {', '.join(required_headers)}; export all of them")

    body = "".join(text.split("\n", header_index + 1)[header_index + 1 :])
    column_count = len(preamble[header_index])
    cells = Cells(path, body, separator, header_index + 2, column_count, [1, *indices.values()])
    numbers = np.column_stack([cells.parse_numbers(indices[header], header) for header in required_headers])
    is_present = np.isfinite(numbers).all(axis=1)
    is_tracked = is_present & numbers[:, :3].any(axis=1)
    if order == "Quaternion":
        is_tracked &= is_unit_quaternion(numbers[:, 3:])
    if not is_tracked.any():
        raise InputError(f"{path}: the body is not tracked in any frame")
    positions, rotations = np.hsplit(numbers[is_tracked], [3])
    orientations = (
        Rotation.from_quat(rotations)
        if order == "Quaternion"
        else Rotation.from_euler(order, rotations, degrees=True)
    )
    quaternions = orientations.as_quat()
    up, notes = (request.up, []) if request.up else _choose_up_axis(path, request, positions, orientations)
    if up == "y":
        positions, quaternions[:, :3] = positions @ _Z_UP.T, quaternions[:, :3] @ _Z_UP.T

    length_unit = settings.get("Length Units", "Meters")
    pose = {"time (s)": cells.parse_numbers(1, "Time")[is_tracked]}
    pose |= {f"{axis} ({length_unit})": column for axis, column in zip("xyz", positions.T, strict=True)}
    for name, column in build_orientation_columns(quaternions).items():
        pose[name if name.startswith("orientation") else f"{name} (rad)"] = column
    headers, columns = list(pose), {}
    for name, index in request.without_indices().locate_columns(path, headers).items():
        # --scale time is meant for the other files of the run; Motive always writes seconds.
        columns[name] = pose[headers[index]] * (
            1 if name == TIME else request.get_scale_factor(path, name, headers[index])
        )
    return Table(columns, cells.line_numbers[is_tracked], notes, int((is_present & ~is_tracked).sum()))


def _select_body(path: Path, bodies: list[str], requested_body: str | None) -> str:
    if not bodies:
        raise InputError(f"{path}: the export holds no rigid body; export again with rigid bodies on")
    if requested_body in bodies:
        return str(requested_body)
    if requested_body is None and len(bodies) == 1:
        return bodies[0]
    raise InputError(f"{path}: choose one of the bodies {', '.join(bodies)} with --set mocap.body=NAME")


def _choose_up_axis(
    path: Path, request: ColumnRequest, positions: np.ndarray, orientations: Rotation
) -> tuple[Literal["y", "z"], list[str]]:
    """The export does not name its vertical axis. A vehicle turns about it and moves little along it."""
    # Row i of a rotation matrix is the world's axis i as the body sees it, which a turn about it preserves.
    motion = np.linalg.norm(orientations.as_matrix().std(axis=0), axis=1)
    if motion[1:].max() < _MIN_TURN:
        motion = positions.std(axis=0)
    if motion[1] < _MAX_VERTICAL_RATIO * motion[2]:
        return "y", []
    if not motion[2] < _MAX_VERTICAL_RATIO * motion[1]:
        return "y", [f"{path.name}: took Y as up, Motive's default. If it is Z, give --set mocap.up=z."]
    # A pendulum in a Y-up frame moves in the same way, but its model reads the height or the tilt.
    if not {request.headers.get(name, name) for name in request.units}.isdisjoint({"z", "pitch", "roll"}):
        raise InputError(
            f"{path}: the body moves in the X-Y plane, so either Y or Z may be up. "
            "Give --set mocap.up=y or --set mocap.up=z"
        )
    return "z", [f"{path.name}: took Z as up, since the body moves in the X-Y plane (mocap.up overrides)."]
