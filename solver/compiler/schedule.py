"""Instruction scheduling.

CasADi's order keeps few values live, but puts each slow operation directly before its user. The processor
looks only some tens of instructions ahead, so independent work is moved into those stalls: first by a
backward pass, then by a forward one.
"""

import heapq
from collections.abc import Callable

import casadi as ca

from .fusing import Operation
from .graph import OP_SUM

_INSTRUCTIONS_PER_CYCLE = 3
_BACKWARD_LOOKAHEAD, _LOOKAHEAD = 16, 20  # stall cycles that out-of-order execution hides
_LATENCY = {ca.OP_DIV: 14, ca.OP_INV: 14, ca.OP_SQRT: 20, ca.OP_OUTPUT: 0, ca.OP_FMIN: 1, ca.OP_FMAX: 1}
_DEFAULT_LATENCY = 4  # cycles

Edges = dict[int, set[int]]
Cycles = dict[int, float]


def schedule_operations(operations: dict[int, Operation]) -> list[int]:
    """Positions of the operations that emit code. Each sum's terms are also sorted by arrival time."""
    predecessors = _find_predecessors(operations)
    successors: Edges = {position: set() for position in predecessors}
    for position, dependencies in predecessors.items():
        for predecessor in dependencies:
            successors[predecessor].add(position)

    def get_reverse_start(position: int, clock: float, start_cycles: Cycles) -> float:
        """In cycles before the end."""
        return max([clock, *(start_cycles[successor] for successor in successors[position])]) + _get_latency(
            operations[position]
        )

    def get_finish(position: int, clock: float, finish_cycles: Cycles) -> float:
        return _get_finish_cycle(operations[position], clock, finish_cycles)

    slack = dict.fromkeys(predecessors, float(_BACKWARD_LOOKAHEAD))
    priority_order = _list_schedule(
        operations, list(reversed(predecessors)), successors, predecessors, slack, get_reverse_start
    )[::-1]
    # A computed value is stored at once, to free its register.
    stores = {position for position in predecessors if operations[position].node.operation == ca.OP_OUTPUT}
    priority_order.sort(
        key=lambda position: (
            not (position in stores and operations[operations[position].node.operands[0]].node.operands)
        )
    )
    slack = {position: float("inf") if position in stores else _LOOKAHEAD for position in predecessors}
    return _list_schedule(operations, priority_order, predecessors, successors, slack, get_finish)


def _list_schedule(
    operations: dict[int, Operation],
    priority_order: list[int],
    predecessors: Edges,
    successors: Edges,
    slack: Cycles,
    get_finish: Callable[[int, float, Cycles], float],
) -> list[int]:
    """List scheduling in `priority_order`, which defers an operation while its stall exceeds its slack."""
    ranks = {position: rank for rank, position in enumerate(priority_order)}
    pending_counts = {position: len(dependencies) for position, dependencies in predecessors.items()}
    finish_cycles: Cycles = {}
    waiting = [(0.0, position) for position, count in pending_counts.items() if not count]
    ready: list[int] = []
    order, clock = [], 0.0
    while waiting or ready:
        if not ready:
            clock = max(clock, waiting[0][0])
        while waiting and waiting[0][0] <= clock:
            heapq.heappush(ready, ranks[heapq.heappop(waiting)[1]])
        position = priority_order[heapq.heappop(ready)]
        order.append(position)
        finish_cycles[position] = get_finish(position, clock, finish_cycles)
        clock += (len(operations[position].terms) or 1) / _INSTRUCTIONS_PER_CYCLE
        for successor in successors[position]:
            pending_counts[successor] -= 1
            if not pending_counts[successor]:
                arrival = max(finish_cycles[predecessor] for predecessor in predecessors[successor])
                heapq.heappush(waiting, (arrival - slack[successor], successor))
    return order


def _find_predecessors(operations: dict[int, Operation]) -> Edges:
    """The operations that must precede each. Calls share one argument array, so they stay in order."""
    predecessors: Edges = {}
    producers: dict[int, int] = {}
    last_call: set[int] = set()
    arguments: set[int] = set()
    for position, (node, _) in operations.items():
        if node.callee:
            predecessors[position], last_call, arguments = arguments, {position}, set()
        elif node.operands:
            predecessors[position] = {producers[operand] for operand in node.operands if operand in producers}
            producers[position] = position
            if node.location[0] == "arguments":
                predecessors[position] |= last_call
                arguments.add(position)
        elif node.location[0] == "returned":
            (producers[position],) = last_call
    return predecessors


def _get_latency(fused: Operation) -> int:
    return _LATENCY.get(fused.node.operation, _DEFAULT_LATENCY)


def _get_finish_cycle(fused: Operation, start: float, finish_cycles: Cycles) -> float:
    """The cycle at which the operation finishes. Sorts its terms by arrival time."""

    def get_arrival(operands: tuple[int, ...]) -> float:
        return max([start, *(finish_cycles.get(operand, start) for operand in operands)])

    if fused.node.operation != OP_SUM:
        return get_arrival(fused.node.operands) + _get_latency(fused)
    fused.terms.sort(key=lambda term: (get_arrival(term.factors), len(term.factors)))
    for i, (_, factors) in enumerate(fused.terms):
        start = get_arrival(factors) + _DEFAULT_LATENCY * (i + len(factors) > 1)
    return start
