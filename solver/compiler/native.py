"""Machine code for a model's kernels. The numba loops call it by address, so they serve every model."""

import ctypes
import hashlib
import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import llvmlite.binding as llvm

from ..modeling.model import Model
from ..modeling.variables import ModelError
from .cache import get_cache_directory, read_checked, write_checked
from .emit import Kernel, emit_llvm_ir

log = logging.getLogger("dualctl.compile")

# An engine owns its code, which must stay mapped for as long as any address is held.
_engines: dict[str, llvm.ExecutionEngine] = {}


def compile_kernels(
    build: Callable[..., dict[str, Kernel]], names: Sequence[str], model: Model, *options: Hashable
) -> list[int]:
    """Addresses of the named kernels of `build(model, *options)`, from the cache if they are there."""
    key = hashlib.sha256(f"{build.__qualname__} {model.fingerprint} {options}".encode()).hexdigest()[:32]
    if key not in _engines:
        path = get_cache_directory(build.__code__.co_filename) / f"{key}.kernels"
        code = read_checked(path)
        if code is None:
            log.info("compiling the model's %s", build.__name__.removeprefix("build_").replace("_", " "))
            code = _build_machine_code(build(model, *options))
            write_checked(path, code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _create_target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines[key] = engine
    return [_engines[key].get_function_address(name) for name in names]


def read_int64(address: int) -> int:
    """Reads an exported constant, such as a kernel's `NAME_tape`."""
    return ctypes.c_int64.from_address(address).value


def _build_machine_code(kernels: dict[str, Kernel]) -> bytes:
    try:
        module = llvm.parse_assembly(emit_llvm_ir(kernels))
    except ValueError as error:
        raise ModelError(str(error)) from None
    target_machine = _create_target_machine()
    module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
    return target_machine.emit_object(module)


def _create_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        reloc="pic",
        codemodel="small",
    )
