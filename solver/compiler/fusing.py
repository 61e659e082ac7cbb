"""Fuses nodes into the operations that the processor executes well: sums of products, and divisions."""

from collections import Counter
from typing import NamedTuple

import casadi as ca

from .graph import OP_SUM, Node

# A sum is a dependency chain. In large code, fetching the extra addition of a split costs more than it saves.
_MAX_TERMS, _MAX_TERMS_IF_LARGE, _LARGE_NODE_COUNT = 5, 9, 20_000


class Term(NamedTuple):
    negative: bool
    factors: tuple[int, ...]
    """One or two."""


class Operation(NamedTuple):
    node: Node
    terms: list[Term]
    """Of a sum. The node's operands are their factors."""


def fuse_nodes(nodes: list[Node]) -> dict[int, Operation]:
    """By position, in order. Dead nodes, and nodes absorbed into another operation, are omitted."""
    use_counts = Counter[int]()
    for position in reversed(range(len(nodes))):
        if nodes[position].operation in (ca.OP_OUTPUT, ca.OP_CALL):
            use_counts[position] = 1
        if use_counts[position]:
            use_counts.update(map(abs, nodes[position].operands))

    operations: dict[int, Operation] = {}
    max_terms = _MAX_TERMS if len(nodes) < _LARGE_NODE_COUNT else _MAX_TERMS_IF_LARGE

    def absorb_terms(value: int) -> list[Term]:
        fused = operations[abs(value)]
        if use_counts[abs(value)] > 1 or not 0 < len(fused.terms) < max_terms:
            return [Term(value < 0, (abs(value),))]
        del operations[abs(value)]
        return [Term(negative != (value < 0), factors) for negative, factors in fused.terms]

    for position, node in enumerate(nodes):
        if not use_counts[position]:
            continue
        terms = []
        if node.operation == OP_SUM:
            terms = [term for value in node.operands for term in absorb_terms(value)]
        elif node.operation == ca.OP_MUL:
            x, y = sorted(node.operands, key=lambda operand: nodes[operand].operation == ca.OP_INV)
            if nodes[y].operation == ca.OP_INV and use_counts[y] == 1:
                node = Node(ca.OP_DIV, (x, *operations.pop(y).node.operands))
            else:
                terms = [Term(False, node.operands)]
        if terms:
            node = Node(OP_SUM, tuple(factor for term in terms for factor in term.factors))
        operations[position] = Operation(node, terms)
    _eliminate_negations(operations)
    return operations


def _eliminate_negations(operations: dict[int, Operation]) -> None:
    """Flip the sign of each sum that is used negated and otherwise only by sums."""
    negated = {
        fused.terms[0].factors[0]
        for fused in operations.values()
        if fused.terms and len(fused.node.operands) == 1
    }
    needed_unchanged = {
        operand for fused in operations.values() if not fused.terms for operand in fused.node.operands
    }
    flipped = {value for value in negated - needed_unchanged if operations[value].terms}
    for position, fused in operations.items():
        for i, (negative, factors) in enumerate(fused.terms):
            flip_count = (position in flipped) + sum(factor in flipped for factor in factors)
            fused.terms[i] = Term(negative != flip_count % 2, factors)
