"""Data-dependent loops inside a kernel, which is otherwise straight-line code."""

import casadi as ca

_PREFIX = "loop_"


def iterate(
    name: str, state: ca.SX, constants: ca.SX, next_state: ca.SX, is_unfinished: ca.SX
) -> ca.Function:
    """(initial state; constants) -> (final state; 0): repeats `state = next_state` while `is_unfinished`.

    `state` and `constants` are symbols. All lanes repeat until the last has finished, so a finished state
    must be a fixed point. `name` must be unique for these equations. Only compiled code loops: CasADi would
    evaluate one iteration.
    """
    result = ca.cse(ca.densify(ca.vertcat(next_state, is_unfinished)))
    return ca.Function(_PREFIX + name, [ca.vertcat(state, constants)], [result], {"never_inline": True})


def is_loop(function: ca.Function) -> bool:
    return function.name().startswith(_PREFIX)
