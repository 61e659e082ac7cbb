"""Selects the values that one kernel stores on a tape, so that a later kernel need not recompute them.

Each value that the later kernel needs is either read, at a fixed cost, or computed, which needs its operands.
The cheapest choice is a minimum cut.
"""

from collections.abc import Mapping

import casadi as ca
import numpy as np
lazy from scipy.sparse import csgraph, csr_array  # slow to import, and unused once the code is cached

from .graph import OP_SUM, Node

_TAPING_COST = 6  # to write, keep in cache and read; in thirds of a multiplication, as below
_COSTS = {OP_SUM: 1, ca.OP_MUL: 3, ca.OP_FMIN: 2, ca.OP_FMAX: 2, ca.OP_FLOOR: 2, ca.OP_INV: 12}
_DEFAULT_COST, _INFINITE_COST = 20, 10**8


def insert_tape(
    producer: list[Node], consumer: list[Node], equivalents: Mapping[int, int], buffer_name: str
) -> int:
    """Edits both lists and returns the tape's length. `equivalents` maps consumer to producer values."""
    taped = _select_taped_nodes(consumer, equivalents)
    for entry, position in enumerate(taped):
        value = equivalents[position]
        if value < 0:
            producer.append(Node(OP_SUM, (value,)))
            value = len(producer) - 1
        producer.append(Node(ca.OP_OUTPUT, (value,), (buffer_name, entry)))
        consumer[position] = Node(ca.OP_INPUT, location=(buffer_name, entry))
    return len(taped)


def _select_taped_nodes(nodes: list[Node], equivalents: Mapping[int, int]) -> list[int]:
    """Vertex p means that the value at p is needed, and vertex p + count that it is computed."""
    count = len(nodes)
    source, sink, edges = 2 * count, 2 * count + 1, []
    for position, node in enumerate(nodes):
        if node.operands:
            edges += [(position + count, operand, _INFINITE_COST) for operand in set(map(abs, node.operands))]
            edges.append(
                (position, position + count, _TAPING_COST if position in equivalents else _INFINITE_COST)
            )
            if node.operation == ca.OP_OUTPUT:
                edges.append((source, position, _INFINITE_COST))
            else:
                edges.append((position + count, sink, _COSTS.get(node.operation, _DEFAULT_COST)))
    starts, ends, costs = np.array(edges, np.int32).T
    graph = csr_array((costs, (starts, ends)), shape=(sink + 1, sink + 1))
    residual = graph - csgraph.maximum_flow(graph, source, sink).flow
    source_side = set(csgraph.breadth_first_order(residual > 0, source, return_predecessors=False).tolist())
    return [
        position
        for position in sorted(equivalents)
        if nodes[position].operands and position in source_side and position + count not in source_side
    ]
