"""A CasADi function as a list of nodes in SSA form, with common subexpressions merged.

A value is the position of the node that defines it. A negated position is the negated value, so that
a - b and b - a are one node.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import casadi as ca

from .elementary import POWER_OF_TWO, get_expansion

Location = tuple[str, int]
"""An array's name and an index into it."""

OP_SUM, OP_POWER_OF_TWO = -1, -2


class Node(NamedTuple):
    operation: int
    operands: tuple[int, ...] = ()
    """Only a sum's may be negative."""
    location: Location = ("", 0)
    """Where to load from or store to, or where a call leaves its results."""
    constant: float = 0.0
    callee: ca.Function | None = None


class GraphBuilder:
    """Inputs and outputs are the arrays a0, a1, ... Calls read `arguments` and write into `returned`."""

    def __init__(self, function: ca.Function, lanes: int) -> None:
        self._lanes = lanes
        self.nodes = [Node(ca.OP_CONST)]  # position 0 is zero, which is its own negative
        self._positions = {self.nodes[0]: 0}
        self._returned_count = 0
        self._one = self._add_constant(1.0)
        self._function, self._computed, self._stored = function, list[int](), dict[Location, int]()
        results = self.read(function, lambda i, entry: self._load((f"a{i}", entry)), self._computed)
        entries = [function.sparsity_out(i).find() for i in range(function.n_out())]
        for (i, nonzero), value in results.items():
            location = f"a{function.n_in() + i}", entries[i][nonzero]
            self.store(value, location)
            self._stored[location] = value

    def find_equivalents(self, other: GraphBuilder, arrays: Mapping[str, str]) -> dict[int, int]:
        """Maps each node that `other` also has to its value there. `arrays` maps input names to `other`'s."""

        def source(i: int, entry: int) -> int:
            location = arrays.get(f"a{i}", f"own{i}"), entry
            return other._stored[location] if location in other._stored else other._load(location)

        node_count, other_values = len(other.nodes), list[int]()
        other.read(self._function, source, other_values)
        del other.nodes[node_count:]
        pairs = zip(self._computed, other_values, strict=True)
        return {
            abs(value): _get_sign(value) * equivalent
            for value, equivalent in pairs
            if abs(equivalent) < node_count
        }

    def read(
        self, function: ca.Function, source: Callable[[int, int], int], computed: list[int] | None
    ) -> dict[tuple[int, int], int]:
        """The value of each output's entries, given that of each input's. `computed` gets each operation's.

        With `computed` None, the function is the expansion of an elementary function.
        """
        results, values, sx_nodes = {}, {}, None
        for position in range(function.n_instructions()):
            operation = function.instruction_id(position)
            sources, targets = function.instruction_input(position), function.instruction_output(position)
            if operation == ca.OP_OUTPUT:
                results[targets[0], targets[1]] = values[sources[0]]
            elif operation == ca.OP_CALL:
                sx_nodes = function.instructions_sx() if sx_nodes is None else sx_nodes
                arguments = [values[slot] for slot in sources]
                values |= self._call(sx_nodes[position].which_function(), arguments, targets)
            elif operation == ca.OP_CONST:
                values[targets[0]] = self._add_constant(function.instruction_constant(position))
            elif operation == ca.OP_INPUT:
                values[targets[0]] = source(*sources)
            elif operation == POWER_OF_TWO and computed is None:
                values[targets[0]] = self._add_generic(OP_POWER_OF_TWO, values[sources[1]])
            else:
                values[targets[0]] = self._apply(operation, *(values[slot] for slot in sources))
                if computed is not None:
                    computed.append(values[targets[0]])
        return results

    def add_node(self, node: Node) -> int:
        position = self._positions.setdefault(node, len(self.nodes))
        if position == len(self.nodes):
            self.nodes.append(node)
        return position

    def store(self, value: int, location: Location) -> None:
        operand = self._materialize_sign(value)
        self.nodes.append(Node(ca.OP_OUTPUT, (operand,), location))

    def _load(self, location: Location) -> int:
        return self.add_node(Node(ca.OP_INPUT, location=location))

    def _call(self, callee: ca.Function, arguments: list[int], targets: list[int]) -> dict[int, int]:
        for i, value in enumerate(arguments):
            self.store(value, ("arguments", i))
        first, self._returned_count = self._returned_count, self._returned_count + len(targets)
        self.nodes.append(Node(ca.OP_CALL, location=("returned", first), callee=callee))
        return {target: self._load(("returned", first + i)) for i, target in enumerate(targets)}

    def _apply(self, operation: int, x: int, *others: int) -> int:
        if formula := get_expansion(operation, self._lanes):
            return self.read(formula, lambda *_: x, None)[0, 0]
        match operation:
            case ca.OP_ASSIGN:
                return x
            case ca.OP_NEG:
                return -x
            case ca.OP_ADD:
                return self._add(x, others[0])
            case ca.OP_SUB:
                return self._add(x, -others[0])
            case ca.OP_MUL:
                return self._multiply(x, others[0])
            case ca.OP_SQ:
                return self._multiply(x, x)
            case ca.OP_TWICE:
                return self._multiply(x, self._add_constant(2.0))
            case ca.OP_INV:
                return self._invert(x)
            case ca.OP_DIV:  # derivatives divide by the same few values many times
                return self._multiply(x, self._invert(others[0]))
        return self._add_generic(operation, x, *others)

    def _add(self, x: int, y: int) -> int:
        x, y = sorted((x, y), key=abs)
        return _get_sign(x) * self.add_node(Node(OP_SUM, (abs(x), _get_sign(x) * y)))

    def _multiply(self, x: int, y: int) -> int:
        """Adjacent constant factors are folded."""
        sign, (x, y) = _get_sign(x) * _get_sign(y), sorted((abs(x), abs(y)), key=self._get_operand_rank)
        left, right = self.nodes[x], self.nodes[y]
        if x == self._one:
            return sign * y
        if left.operation == ca.OP_CONST:
            if right.operation == ca.OP_CONST:
                return sign * self._add_constant(left.constant * right.constant)
            if right.operation == ca.OP_MUL and self.nodes[right.operands[0]].operation == ca.OP_CONST:
                return sign * self._multiply(self._multiply(x, right.operands[0]), right.operands[1])
        return sign * self.add_node(Node(ca.OP_MUL, (x, y)))

    def _invert(self, x: int) -> int:
        if number := self.nodes[abs(x)].constant:
            return _get_sign(x) * self._add_constant(1 / number)
        return _get_sign(x) * self._add_generic(ca.OP_INV, abs(x))

    def _add_generic(self, operation: int, *operands: int) -> int:
        return self.add_node(Node(operation, tuple(map(self._materialize_sign, operands))))

    def _materialize_sign(self, value: int) -> int:
        if value >= 0:
            return value
        number = self.nodes[-value].constant
        return self.add_node(Node(ca.OP_CONST, constant=-number) if number else Node(OP_SUM, (value,)))

    def _add_constant(self, number: float) -> int:
        return _get_sign(number) * self.add_node(Node(ca.OP_CONST, constant=abs(number)))

    def _get_operand_rank(self, position: int) -> tuple[bool, int]:
        return self.nodes[position].operation != ca.OP_CONST, position


def _get_sign(number: float) -> int:
    return -1 if number < 0 else 1
