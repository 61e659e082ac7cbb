"""Decides which of a model's kernels are compiled, and when."""

from functools import cached_property
from typing import Any

from ..compiler.emit import Kernel
from ..compiler.jit import aligned_zeros
from ..compiler.native import compile_kernels, read_int64
from ..modeling.model import Model
from .blocks import LANES, Terms
from .kernels import build_advance_kernels, build_margin_kernels, build_pass_kernels
from .layout import Layout
from .workspace import Passes

_MAX_SPECIALIZED_SIZE = 20  # of z; above it, a second set of kernels takes too long to compile
_MEAN_PREFIX = "mean_"


class KernelLibrary:
    """A small model has passes for the first task's terms, and others with every term for live tuning.

    A large model has only the latter, in one module with its other kernels, which share its derivatives.
    """

    def __init__(self, layout: Layout, step: float, horizon: int, terms: Terms) -> None:
        self._layout, self._horizon, self._substeps = layout, horizon, layout.model.count_substeps(step)
        has_expressions = bool(layout.model.expressions)
        self._all_terms = Terms(expressions=has_expressions, control_expressions=has_expressions)
        self._is_large = layout.size + layout.control_count > _MAX_SPECIALIZED_SIZE
        self._terms = self._all_terms if self._is_large else terms
        self._has_mean_passes, self._passes = True, dict[Terms, Passes]()

    def get_passes(self, terms: Terms) -> Passes:
        """Passes with at least these terms. The first call for some passes compiles or loads them."""
        if any(needed > present for needed, present in zip(terms, self._terms, strict=True)):
            # Permanently: specialized kernels would leave stale values in the gains that they skip.
            self._terms, self._has_mean_passes = self._all_terms, False
        is_mean_only = self._has_mean_passes and not terms.covariance
        return self._load_passes(self._terms.without_covariance() if is_mean_only else self._terms)

    def warm_up(self) -> None:
        self.get_passes(self._terms.without_covariance())
        self._load_passes(self._all_terms)

    @cached_property
    def closed_loop_kernel(self) -> int:
        return self._compile(build_margin_kernels, ["propagate_closed_loop"])[0]

    @cached_property
    def advance_kernel(self) -> int:
        return self._compile(build_advance_kernels, ["advance"])[0]

    def _load_passes(self, terms: Terms) -> Passes:
        if terms not in self._passes:
            names = "forward_prepared", "backward_prepared", "backward_tape", *Passes._fields[:-2]
            prefix = _MEAN_PREFIX if self._is_large and not terms.covariance else ""
            addresses = self._compile(build_pass_kernels, [prefix + name for name in names], terms)
            *prepared, tape = map(read_int64, addresses[:3])
            buffers = aligned_zeros(2, 3, max(prepared), LANES), aligned_zeros(2, self._horizon, tape, LANES)
            self._passes[terms] = Passes._make([*addresses[3:], *buffers])
        return self._passes[terms]

    def _compile(self, build: Any, names: list[str], *options: Terms) -> list[int]:
        if self._is_large:
            build, options = build_planner_kernels, (self._all_terms,)
        return compile_kernels(build, names, self._layout.model, self._layout, self._substeps, *options)


def build_planner_kernels(model: Model, layout: Layout, substeps: int, terms: Terms) -> dict[str, Kernel]:
    return {
        **build_pass_kernels(model, layout, substeps, terms),
        **build_pass_kernels(model, layout, substeps, terms.without_covariance(), _MEAN_PREFIX),
        **build_margin_kernels(model, layout, substeps),
        **build_advance_kernels(model, layout, substeps),
    }
