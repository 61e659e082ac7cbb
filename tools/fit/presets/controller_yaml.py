"""A fit's result as parameters of the controllers in ros2_controllers."""

from collections.abc import Mapping


def render_diff_drive_yaml(values: Mapping[str, float], nominal: Mapping[str, float]) -> str:
    """The controller has one radius, so the wheels' difference is always in the multipliers."""
    radius = (values["left_wheel_radius"] + values["right_wheel_radius"]) / 2
    absolute = {"wheel_separation": values["wheel_separation"], "wheel_radius": radius}
    documents = [_render_diff_drive_document("The fitted geometry", absolute, values)]
    if nominal:
        comment = "Or the nominal geometry, with multipliers"
        documents.append(_render_diff_drive_document(comment, absolute | dict(nominal), values))
    return "\n---\n".join(documents)


def render_mecanum_yaml(values: Mapping[str, float]) -> str:
    return (
        "mecanum_drive_controller:\n  ros__parameters:\n    kinematics:\n"
        f"      wheels_radius: {values['wheel_radius']:.6f}\n"
        f"      sum_of_robot_center_projection_on_X_Y_axis: {values['wheel_offset_sum']:.6f}"
    )


def _render_diff_drive_document(
    comment: str, geometry: Mapping[str, float], values: Mapping[str, float]
) -> str:
    """Every number has a decimal point, since ROS rejects an integer for a parameter of type double."""
    parameters = dict(geometry) | {
        "wheel_separation_multiplier": values["wheel_separation"] / geometry["wheel_separation"],
        "left_wheel_radius_multiplier": values["left_wheel_radius"] / geometry["wheel_radius"],
        "right_wheel_radius_multiplier": values["right_wheel_radius"] / geometry["wheel_radius"],
    }
    lines = [f"    {name}: {value:.6f}" for name, value in parameters.items()]
    return "\n".join([f"# {comment}", "diff_drive_controller:", "  ros__parameters:", *lines])
