"""LLVM IR for CasADi functions: straight-line code, on one number or on a SIMD vector of them."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import casadi as ca

from .fusing import fuse_nodes
from .graph import GraphBuilder, Node
from .hoisting import hoist_invariants
from .instructions import InstructionBuilder
from .loops import is_loop
from .matrices import TILE, Block, get_product_shape
from .registers import RegisterAllocator
from .schedule import schedule_operations
from .taping import insert_tape

_LOCAL_BUFFERS = ("carried", "arguments", "returned")
_MAX_TAPED_NODES = 60_000  # above it, the tape exceeds the caches and the minimum cut is slow
_MAX_UNSPLIT_OPERATIONS = 1000  # longer code gains more from short addresses than a second call costs


class Kernel(NamedTuple):
    """Compiles to `void(double *varying..., double *shared..., double *results...)`.

    With several lanes, `varying` and `results` hold one value per lane for each entry, and `shared` just one.
    No result may overlap an input.
    """

    varying: Sequence[ca.SX | Block]
    shared: Sequence[ca.SX | Block]
    results: Sequence[ca.SX]
    lanes: int = 1
    invariant: Sequence[ca.SX | Block] = ()
    """Shared inputs that are loop-invariant over many calls.

    `NAME_prepare(invariant..., prepared)` then does the work that needs only these, and the kernel takes
    `prepared` after `shared`. That array has `NAME_prepared` entries, each with a value per lane.
    """
    writes_zeros: bool = True
    """Otherwise the structural zeros of a result are left as they are."""
    follows: str = ""
    """A kernel with the same invariant inputs. Its first input and result are the first two inputs here.

    That kernel stores its costly values for this one, in a last array of `NAME_tape` entries that both take.
    """


def emit_llvm_ir(kernels: dict[str, Kernel]) -> str:
    module, programs = _Module(), {name: _Program(kernel) for name, kernel in kernels.items()}
    for program in programs.values():
        if program.kernel.follows:
            program.share_tape(programs[program.kernel.follows])
    for name, program in programs.items():
        module.define(name, program)
    return "\n".join([*module.functions.values(), *sorted(module.declarations)])


class _Program:
    """A kernel's nodes, and the names of its arrays."""

    def __init__(self, kernel: Kernel) -> None:
        groups, counter = (kernel.varying, kernel.shared, kernel.invariant, kernel.results), itertools.count()
        varying, self.shared, self.invariant, self.results = (
            [f"a{next(counter)}" for _ in g] for g in groups
        )
        inputs = [
            argument.flat if isinstance(argument, Block) else argument
            for group in groups[:3]
            for argument in group
        ]
        outputs = [ca.densify(result) if kernel.writes_zeros else result for result in kernel.results]
        self.kernel = kernel
        self._builder = GraphBuilder(ca.Function("kernel", inputs, outputs, {"cse": True}), kernel.lanes)
        self.nodes, self.buffers = self._builder.nodes, dict[str, int]()
        if self.invariant:
            self.hoisted_nodes, self.nodes = hoist_invariants(self.nodes, self.invariant, "prepared")
            self.buffers["prepared"] = len(self.hoisted_nodes) - len(self.nodes)
        self.arrays = [*varying, *self.shared, *self.buffers, *self.results]

    def share_tape(self, producer: _Program) -> None:
        array_aliases = {"a0": "a0", "a1": producer.results[0]} | dict(
            zip(self.invariant, producer.invariant, strict=True)
        )
        self.buffers["tape"] = 0
        if len(self.nodes) <= _MAX_TAPED_NODES:
            equivalents = self._builder.find_equivalents(producer._builder, array_aliases)
            self.buffers["tape"] = insert_tape(producer.nodes, self.nodes, equivalents, "tape")
        self.arrays.append("tape")
        producer.arrays.append("tape")


class _Module:
    def __init__(self) -> None:
        self.functions: dict[str, str] = {}
        self.declarations: set[str] = set()

    def define(self, name: str, program: _Program) -> None:
        lanes = program.kernel.lanes
        if program.invariant:
            self._define_function(
                f"{name}_prepare",
                program.hoisted_nodes,
                [*program.invariant, "prepared"],
                lanes,
                program.invariant,
            )
        self._define_function(name, program.nodes, program.arrays, lanes, program.shared)
        self.declarations |= {
            f"@{name}_{buffer_name} = constant i64 {size}" for buffer_name, size in program.buffers.items()
        }

    def _define_function(
        self, name: str, nodes: list[Node], arrays: list[str], lanes: int, shared: Collection[str] = ()
    ) -> None:
        """The function's chunks, which pass values through `carried`, and the function that calls them."""
        operations = fuse_nodes(nodes)
        allocator = RegisterAllocator(operations, schedule_operations(operations), shared)
        lines = list(
            allocator.emit_chunks(
                lambda: InstructionBuilder(lanes, self.declarations), lambda f: self._define_callee(f, lanes)
            )
        )
        if len(lines) > 1 or len(operations) > _MAX_UNSPLIT_OPERATIONS:
            lines = [
                f"call {self._add_function(f'{name}.{i}', [*_LOCAL_BUFFERS, *arrays], body)}"
                for i, body in enumerate(lines)
            ]
        callees = [fused.node.callee for fused in operations.values() if fused.node.callee]
        sizes = (
            allocator.spill_slot_count,
            max((callee.nnz_in() for callee in callees), default=0),
            sum(callee.nnz_out() for callee in callees),
        )
        buffers = [
            f"%{buffer_name} = alloca double, i64 {size * lanes}, align 64"
            for buffer_name, size in zip(_LOCAL_BUFFERS, sizes, strict=True)
        ]
        self._add_function(name, arrays, "\n".join(buffers + lines))

    def _define_callee(self, function: ca.Function, lanes: int) -> str:
        name = f"{function.name()}.x{lanes}"
        if name not in self.functions:
            if shape := get_product_shape(function):
                self._define_product(name, lanes, *shape)
            elif is_loop(function):
                self._define_loop(name, function, lanes)
            else:
                self._define_function(name, GraphBuilder(function, lanes).nodes, ["a0", "a1"], lanes)
        return name

    def _define_loop(self, name: str, function: ca.Function, lanes: int) -> None:
        """The caller's argument array is scratch, so it holds the state between iterations."""
        self._define_function(f"{name}.body", GraphBuilder(function, lanes).nodes, ["a0", "a1"], lanes)
        loop, state_size = InstructionBuilder(lanes, self.declarations), function.nnz_out() - 1
        loop.begin_loop()
        loop.call(f"{name}.body", ("a0", 0), ("a1", 0))
        for i in range(state_size):
            loop.store(loop.load(("a1", i)), ("a0", i))
        loop.repeat_while_any(loop.load(("a1", state_size)))
        self._add_function(name, ["a0", "a1"], loop.get_text())

    def _define_product(self, name: str, lanes: int, rows: int, inner: int, columns: int) -> None:
        """Tile by tile, each summed in registers. `matrices.product` lays out the operands."""
        height, width = TILE
        tile, sums = InstructionBuilder(lanes, self.declarations), {}
        for k in range(inner):
            left = [tile.load(("left", i * inner + k)) for i in range(height)]
            for j in range(width):
                right = tile.load(("right", j * inner + k))
                for i in range(height):
                    sums[i, j] = tile.add_term(False, (left[i], right), sums.get((i, j)))
        for (i, j), total in sums.items():
            tile.store(total, ("result", i * columns + j))
        self._add_function(f"{name}.tile", ["left", "right", "result"], tile.get_text())
        caller = InstructionBuilder(lanes, self.declarations)
        for i in range(0, rows, height):
            for j in range(0, columns, width):
                caller.call(
                    f"{name}.tile", ("a0", i * inner), ("a0", (rows + j) * inner), ("a1", i * columns + j)
                )
        self._add_function(name, ["a0", "a1"], caller.get_text())

    def _add_function(self, name: str, arrays: Sequence[str], body: str) -> str:
        """Without `alignstack`, half of the spilled registers would straddle a cache line."""
        signature = f"void @{name}({', '.join(f'ptr noalias %{array}' for array in arrays)})"
        self.functions[name] = (
            f"define {'hidden ' * ('.' in name)}{signature} nounwind alignstack(32) {{\n{body}\nret void\n}}"
        )
        return signature
