"""Passes a named tuple of arrays to compiled code by its address.

numba would unpack each array at every entry from Python, and push all of them at every call within.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from .jit import entry_point

_CAPACITY_WORDS = 512  # an array takes 5, plus 2 for each dimension


class Pinned[Bundle: tuple[Any, ...]](int):
    """Compiled code that is given this sees the tuple's fields. It keeps the tuple's arrays alive."""

    bundle: Bundle
    _memory: np.ndarray

    def __new__(cls, bundle: Bundle) -> Pinned[Bundle]:
        memory = np.zeros(_CAPACITY_WORDS, np.int64)
        _write_bundle(bundle, memory)
        self = super().__new__(cls, memory.ctypes.data)
        self.bundle, self._memory = bundle, memory
        return self


class _PinnedType(types.Type):
    def __init__(self, bundle: Any) -> None:
        self.bundle = bundle
        super().__init__(f"Pinned({bundle})")


register_model(_PinnedType)(models.OpaqueModel)
typeof_impl.register(Pinned)(lambda pinned, _context: _PinnedType(numba.typeof(pinned.bundle)))


@unbox(_PinnedType)
def _unbox(_pinned_type: Any, pinned: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(pinned))


@infer_getattr
class _Fields(AttributeTemplate):
    key = _PinnedType

    def generic_resolve(self, pinned_type: Any, name: str) -> Any:
        return dict(zip(pinned_type.bundle.fields, pinned_type.bundle, strict=True)).get(name)


@lower_getattr_generic(_PinnedType)
def _load_field(context: Any, builder: Any, pinned_type: Any, address: Any, name: str) -> Any:
    """The load is marked invariant, or every store to an array would make LLVM repeat it."""
    bundle = builder.bitcast(address, context.get_value_type(pinned_type.bundle).as_pointer())
    field = builder.load(cgutils.gep_inbounds(builder, bundle, 0, pinned_type.bundle.fields.index(name)))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


def _lower_store(_context: Any, bundle: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        if context.get_abi_sizeof(values[0].type) > 8 * _CAPACITY_WORDS:
            raise TypeError(f"{bundle} is too large to pin")
        address = context.make_array(memory)(context, builder, values[1]).data
        builder.store(values[0], builder.bitcast(address, values[0].type.as_pointer()))

    return types.void(bundle, memory), generate


_store_into = cast(Callable[[Any, np.ndarray], None], intrinsic(_lower_store))


@entry_point(nogil=False)
def _write_bundle(bundle: tuple[Any, ...], memory: np.ndarray) -> None:
    _store_into(bundle, memory)
