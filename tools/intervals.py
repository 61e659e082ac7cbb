"""Formats 95 % confidence intervals with their significant digits."""

import math
from collections.abc import Mapping
from typing import Any

STDS_FOR_95 = 1.96
_ROUNDING_ERROR = 1e-12


def format_interval_parts(value: float, std: float) -> tuple[str, str, str]:
    """Formats value and half width to the half width's second digit, with their common exponent if any."""
    half_width = STDS_FOR_95 * std * (std > _ROUNDING_ERROR * abs(value))
    decimals = 1 - math.floor(math.log10(half_width)) if 0 < half_width < math.inf else 6
    if 0 <= decimals <= 6:
        return f"{value:.{decimals}f}", f"{half_width:.{decimals}f}", ""
    exponent = math.floor(math.log10(max(abs(value), half_width)))
    value, half_width, decimals = (
        value / 10.0**exponent,
        half_width / 10.0**exponent,
        min(decimals + exponent, 15),
    )
    return f"{value:.{decimals}f}", f"{half_width:.{decimals}f}", f"e{exponent}"


def format_interval(estimate: Mapping[str, Any]) -> str:
    value, std = estimate["value"], estimate["std"]
    if value is None or std is None or not math.isfinite(value + std):
        return "not finite"
    value_text, half_width, exponent = format_interval_parts(value, std)
    text = f"({value_text} ± {half_width}){exponent}" if exponent else f"{value_text} ± {half_width}"
    return f"{text} {estimate['unit']}".strip()
