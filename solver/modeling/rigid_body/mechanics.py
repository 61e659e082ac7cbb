"""A tree's kinematics and inverse dynamics, as CasADi expressions."""

from collections.abc import Sequence

import casadi as ca

from .tree import WORLD, Segment, Tree

_Z = ca.DM([0, 0, 1])


def compute_poses(tree: Tree, q: ca.SX) -> dict[int, tuple[ca.SX, ca.SX]]:
    """The rotation and position in the world of each segment, and of `WORLD`."""
    poses = {WORLD: (ca.SX.eye(3), ca.SX.zeros(3))}
    for index, segment in enumerate(tree.segments):
        (parent_R, parent_p), (R, p) = poses[segment.parent], _compute_placement(segment, q)
        poses[index] = parent_R @ R, parent_p + parent_R @ p
    return poses


def compute_inverse_dynamics(tree: Tree, inertias: Sequence[ca.SX], q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
    """tau = M(q) a + C(q, v) v + g(q), by recursive Newton-Euler. It is linear in the `inertias`."""
    zero = ca.SX.zeros(3)
    # Angular velocity w, its rate dw, the origin's acceleration less gravity, and U = [dw] + [w]^2.
    motions = {WORLD: (zero, zero, ca.SX(ca.DM(-tree.gravity)), ca.SX.zeros(3, 3))}
    placements, forces, torques = [], [], []
    for index, (segment, inertia) in enumerate(zip(tree.segments, inertias, strict=True)):
        (R, p), (w, dw, acceleration, U) = _compute_placement(segment, q), motions[segment.parent]
        rate, rate_change = (segment.multiplier * _Z * value[segment.joint_index] for value in (v, a))
        w, dw, acceleration = R.T @ w, R.T @ dw, R.T @ (acceleration + U @ p)
        if segment.is_revolute:
            w, dw = w + rate, dw + rate_change + ca.cross(w, rate)
        else:
            acceleration += rate_change + 2 * ca.cross(w, rate)
        U = ca.skew(dw) + ca.skew(w) @ ca.skew(w)
        motions[index] = w, dw, acceleration, U
        mass, moment = inertia[0], inertia[1:4]
        tensor = ca.reshape(inertia[[4, 7, 8, 7, 5, 9, 8, 9, 6]], 3, 3)
        placements.append((R, p))
        forces.append(mass * acceleration + U @ moment)
        torques.append(tensor @ dw + ca.cross(w, tensor @ w) + ca.cross(moment, acceleration))
    efforts = ca.SX.zeros(len(tree.joints))
    for index, segment in reversed(list(enumerate(tree.segments))):
        efforts[segment.joint_index] += (
            segment.multiplier * (torques if segment.is_revolute else forces)[index][2]
        )
        if segment.parent != WORLD:
            R, p = placements[index]
            force = R @ forces[index]
            forces[segment.parent] += force
            torques[segment.parent] += R @ torques[index] + ca.cross(p, force)
    return efforts


def invert_mass_matrix(M: ca.SX, floors: ca.SX) -> tuple[ca.SX, ca.SX]:
    """W and d such that M^-1 = W' diag(d) W, from the lower triangle of M.

    It is exact if M - diag(floors) is positive definite. An estimate that is not physically consistent can
    violate that. A pivot is then raised until the remaining diagonal stays above the floors (after Gill and
    Murray), which keeps the inverse positive definite and bounded.
    """
    size = M.size1()
    rows, W, inverse_pivots = ca.densify(ca.tril2symm(ca.tril(M))), ca.SX.eye(size), ca.SX.zeros(size)
    for i in reversed(range(size)):  # from the leaves, which preserves the sparsity of a branched tree
        pivot = ca.fmax(rows[i, i], floors[i])
        for j in (j for j in range(i) if not rows[i, j].is_zero()):
            pivot = ca.fmax(pivot, rows[i, j] ** 2 / ca.fmax(rows[j, j] - floors[j], floors[j] / 10))
        inverse_pivots[i] = 1 / pivot
        for j in range(i):
            factor = rows[i, j] * inverse_pivots[i]
            rows[j, : j + 1] -= factor * rows[i, : j + 1]
            W[j, :] -= factor * W[i, :]
    return ca.sparsify(W), inverse_pivots


def _compute_placement(segment: Segment, q: ca.SX) -> tuple[ca.SX, ca.SX]:
    """The segment's rotation and position in its parent."""
    displacement = segment.multiplier * q[segment.joint_index] + segment.offset
    R, p = ca.SX(ca.DM(segment.placement[:3, :3])), ca.SX(ca.DM(segment.placement[:3, 3]))
    if not segment.is_revolute:
        return R, p + R[:, 2] * displacement
    cosine, sine = ca.cos(displacement), ca.sin(displacement)
    return R @ ca.blockcat([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]), p
