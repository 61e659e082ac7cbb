"""How the solver's loops are compiled by numba, and what they need beyond plain Python."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core import config as numba_config
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

from .cache import get_cache_directory

log = logging.getLogger("dualctl.compile")


# Without numba's runtime (`_nrt`), code that would allocate does not compile, and nothing counts references.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _FaultTolerantCache(FunctionCache):
    """numba's cache, except that a damaged or unwritable file only costs a compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own would first import SciPy and all that it can compile, which takes half a second.
        rtsys.initialize(target_context)
        try:
            loaded = self._load_overload(sig, target_context)
        except Exception:  # a truncated pickle fails in many ways
            loaded = None
            with contextlib.suppress(OSError):
                self.flush()
        if loaded is None:
            log.info("compiling the solver's %s (once per installation)", self._py_func.__name__)
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """For loops that only other compiled code calls."""
    return cast(Any, numba.njit)(no_cpython_wrapper=True, **_OPTIONS)(function)


def entry_point[Function: Callable[..., Any]](*, nogil: bool) -> Callable[[Function], Function]:
    """For loops that Python calls. The control thread's keep the GIL, to avoid waiting to reacquire it."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=nogil, **_OPTIONS)(function)
        config: Any = numba_config
        user_directory, config.CACHE_DIR = (
            config.CACHE_DIR,
            str(get_cache_directory(function.__code__.co_filename)),
        )
        with contextlib.suppress(RuntimeError):  # no writable directory
            cache: Any = _FaultTolerantCache(function)
            # numba falls back to directories whose entries outlive an edit to a callee.
            if cache.cache_path.startswith(config.CACHE_DIR):
                dispatcher._cache = cache
        config.CACHE_DIR = user_directory
        return dispatcher

    return decorate


def without_dispatch[Result](function: Callable[..., Result], *arguments: Any) -> Callable[..., Result]:
    """An entry point for exactly these types. Inferring them at each call takes microseconds."""
    return cast(Any, function).compile(tuple(map(numba.typeof, arguments)))


def _lower_call(_context: Any, address: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        members = zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True)
        pointers = [
            context.make_array(array_type)(context, builder, value).data for array_type, value in members
        ]
        kernel = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], kernel.as_pointer()), pointers)

    if all(
        isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64
        for array in arrays
    ):
        return types.void(address, arrays), generate
    return None


def _lower_monotonic(_context: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        word, double = ir.IntType(64), ir.DoubleType()
        timespec = cgutils.alloca_once(builder, ir.LiteralStructType([word, word]))
        signature = ir.FunctionType(ir.IntType(32), [ir.IntType(32), timespec.type])
        clock_gettime = cgutils.get_or_insert_function(builder.module, signature, "clock_gettime")
        builder.call(clock_gettime, [ir.IntType(32)(time.CLOCK_MONOTONIC), timespec])
        seconds, nanoseconds = (
            builder.sitofp(builder.extract_value(builder.load(timespec), i), double) for i in (0, 1)
        )
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), generate


call = cast(Callable[[int, tuple[np.ndarray, ...]], None], intrinsic(_lower_call))
"""In compiled code: run the kernel at an address on contiguous float arrays."""

monotonic = cast(Callable[[], float], intrinsic(_lower_monotonic))
"""In compiled code: `time.monotonic()`."""


@compiled
def copy(source: np.ndarray | np.flatiter, target: np.ndarray | np.flatiter) -> None:
    """`target[:] = source`, which in numba may allocate."""
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def fill(values: np.ndarray, value: float) -> None:
    for i in range(values.size):
        values.flat[i] = value


@compiled
def get_packed_index(row: int, column: int) -> int:
    """The index at which an entry of a symmetric matrix lies in its packed lower triangle."""
    high, low = max(row, column), min(row, column)
    return high * (high + 1) // 2 + low


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros on a cache-line boundary, so that no SIMD load straddles two lines."""
    count = int(np.prod(shape))
    padded = np.zeros(count + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + count].reshape(shape)
