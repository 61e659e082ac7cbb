"""Register allocation and spilling.

In straight-line code the best value to evict is known: the one whose next use is furthest (Belady). LLVM's
own allocator, designed for loops and branches, needs about 1.5 times as many moves.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import casadi as ca
import llvmlite.binding as llvm

from .fusing import Operation, Term
from .graph import Location
from .instructions import InstructionBuilder

# Two are left for the operands of one instruction.
_REGISTERS = (32 if llvm.get_host_cpu_features().get("avx512vl") else 16) - 2
_STORED_EVICTION_FACTOR = 3  # a value that is already in memory needs no store when evicted
# LLVM's compile time is superlinear in a function's length, so long functions are split into chunks.
_CHUNK_LENGTH = 3000
# Jumps help when the code has so many micro-ops that the op cache holds only part of it.
_PARTLY_CACHED_LENGTHS, _JUMP_INTERVAL = range(700, 10_000), 60


class _MicroOp(NamedTuple):
    """An operation, or one term of a sum. The accumulator is identified by the sum's own position."""

    position: int
    reads: tuple[int, ...]
    term: Term | None = None


class RegisterAllocator:
    def __init__(self, operations: dict[int, Operation], order: list[int], shared: Collection[str]) -> None:
        self._operations, self._shared = operations, shared
        self._micro_ops = [
            micro_op for position in order for micro_op in _split_operation(position, operations[position])
        ]
        self._uses: dict[int, list[int]] = defaultdict(list)
        """For each value, the indices of its remaining uses, the next one last."""
        for index in reversed(range(len(self._micro_ops))):
            for value in set(self._micro_ops[index].reads):
                self._uses[value].append(index)
        self._registers: dict[int, str] = {}
        self._memory_locations = {
            position: fused.node.location for position, fused in operations.items() if not fused.node.operands
        }
        self._free_slots: list[Location] = []
        self.spill_slot_count = 0
        """The length of the array `carried`."""

    def emit_chunks(
        self, create_builder: Callable[[], InstructionBuilder], get_callee_name: Callable[[ca.Function], str]
    ) -> Iterator[str]:
        """Bodies of functions to be called in order."""
        for start in range(0, len(self._micro_ops), _CHUNK_LENGTH):
            self._builder = create_builder()
            for index, micro_op in enumerate(self._micro_ops[start : start + _CHUNK_LENGTH], start):
                if len(self._micro_ops) in _PARTLY_CACHED_LENGTHS and index % _JUMP_INTERVAL == 0:
                    self._builder.emit_jump()
                node = self._operations[micro_op.position].node
                if node.callee:
                    self._evict(0, index)
                    self._builder.call(get_callee_name(node.callee), ("arguments", 0), node.location)
                else:
                    self._emit(micro_op)
                    self._evict(_REGISTERS, index)
            self._evict(0, start)
            yield self._builder.get_text()

    def _emit(self, micro_op: _MicroOp) -> None:
        values = list(dict.fromkeys(micro_op.reads))
        for value in values:
            self._uses[value].pop()
        # The last load can become a memory operand, if its value is not kept.
        for value in sorted(values, key=lambda operand: self._uses[operand][-1:] or [math.inf]):
            self._load(value)
        node, operands = (
            self._operations[micro_op.position].node,
            [self._registers[operand] for operand in micro_op.reads],
        )
        for value in values:
            if value == micro_op.position or not self._uses[value]:
                del self._registers[value]
                if (location := self._memory_locations.pop(value, ("", 0)))[0] == "carried":
                    self._free_slots.append(location)
        if micro_op.term:
            count = len(micro_op.term.factors)
            self._registers[micro_op.position] = self._builder.add_term(
                micro_op.term.negative, operands[:count], *operands[count:]
            )
        elif node.operation == ca.OP_OUTPUT:
            self._builder.store(operands[0], node.location)
            if node.location[0] != "arguments":
                self._memory_locations.setdefault(micro_op.reads[0], node.location)
        else:
            self._registers[micro_op.position] = self._builder.apply(node.operation, *operands)

    def _load(self, value: int) -> None:
        if value not in self._registers:
            node, location = self._operations[value].node, self._memory_locations[value]
            if node.operation == ca.OP_CONST:
                self._registers[value] = self._builder.load_constant(node.constant)
            else:
                load = self._builder.broadcast if location[0] in self._shared else self._builder.load
                self._registers[value] = load(location)

    def _evict(self, max_live: int, index: int) -> None:
        def get_eviction_priority(value: int) -> float:
            return (self._uses[value][-1] - index) * (
                _STORED_EVICTION_FACTOR if value in self._memory_locations else 1
            )

        while len(self._registers) > max_live:
            value = max(self._registers, key=get_eviction_priority)
            name = self._registers.pop(value)
            if value not in self._memory_locations:
                self._memory_locations[value] = (
                    self._free_slots.pop() if self._free_slots else ("carried", self.spill_slot_count)
                )
                self.spill_slot_count = max(self.spill_slot_count, self._memory_locations[value][1] + 1)
                self._builder.store(name, self._memory_locations[value])


def _split_operation(position: int, fused: Operation) -> Iterator[_MicroOp]:
    if not fused.terms:
        yield _MicroOp(position, fused.node.operands)
    accumulator: tuple[int, ...] = ()
    for term in fused.terms:
        if not accumulator and len(term.factors) == 1 and not term.negative and len(fused.terms) > 1:
            accumulator = term.factors
        else:
            yield _MicroOp(position, term.factors + accumulator, term)
            accumulator = (position,)
