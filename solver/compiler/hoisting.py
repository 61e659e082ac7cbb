"""Loop-invariant code motion for a kernel."""

from collections.abc import Collection

import casadi as ca

from .graph import Node


def hoist_invariants(
    nodes: list[Node], invariant: Collection[str], buffer_name: str
) -> tuple[list[Node], list[Node]]:
    """The nodes that need only the `invariant` arrays, and the rest. The first store into `buffer_name`."""
    constants = {position for position, node in enumerate(nodes) if node.operation == ca.OP_CONST}
    hoistable = set(constants)
    for position, (operation, operands, location, _, _) in enumerate(nodes):
        is_computable = operation != ca.OP_OUTPUT and operands and hoistable.issuperset(map(abs, operands))
        if is_computable or (operation == ca.OP_INPUT and location[0] in invariant):
            hoistable.add(position)

    hoisted = [node if position in hoistable else Node(ca.OP_CONST) for position, node in enumerate(nodes)]
    remaining = list(nodes)
    used = {abs(operand) for i, node in enumerate(nodes) if i not in hoistable for operand in node.operands}
    for entry, position in enumerate(sorted(used & hoistable - constants)):
        hoisted.append(Node(ca.OP_OUTPUT, (position,), (buffer_name, entry)))
        remaining[position] = Node(ca.OP_INPUT, location=(buffer_name, entry))
    return hoisted, remaining
