"""Symbolic matrices, and their layout in a kernel's flat arguments."""

from functools import cache

import casadi as ca
import numpy as np

TILE = (3, 4)
"""Rows and columns of a product that fit 16 vector registers, beside the operands."""
_MIN_TILED_MULTIPLICATIONS = 1500  # multiplications
_MAX_SPARSE_ENTRIES = 2  # entries in a row or column that are cheaper to multiply in place


class Block:
    """A flat argument made of fields, in the order declared. A symmetric one is its lower triangle."""

    def __init__(self) -> None:
        self.flat = ca.SX(0, 1)

    def vector(self, length: int) -> ca.SX:
        field = ca.SX.sym("v", length)
        self.flat = ca.vertcat(self.flat, field)
        return field

    def matrix(self, rows: int, columns: int) -> ca.SX:
        return ca.reshape(self.vector(rows * columns), columns, rows).T

    def symmetric(self, size: int) -> ca.SX:
        return ca.triu2symm(ca.SX(ca.Sparsity.upper(size), self.vector(get_triangle_size(size))))


def get_triangle_size(size: int) -> int:
    return size * (size + 1) // 2


def flatten_triangle(matrix: ca.SX) -> ca.SX:
    """The lower triangle, row by row."""
    return ca.project(matrix.T, ca.Sparsity.upper(matrix.size1())).nz[:]


def flatten_rows(matrix: ca.SX) -> ca.SX:
    """All entries, row by row."""
    return ca.vec(ca.densify(matrix).T)


def symmetric(matrix: ca.SX) -> ca.SX:
    """The lower triangle mirrored, so that the upper is never computed."""
    return ca.tril2symm(ca.tril(matrix))


def trace_of_product(left: ca.SX, right: ca.SX) -> ca.SX:
    """tr(left right) of two symmetric matrices."""
    return ca.dot(ca.diag(left), ca.diag(right)) + 2 * ca.dot(ca.tril(left, False), ca.tril(right, False))


def multiply_matrices(left: ca.SX, right: ca.SX) -> ca.SX:
    """left @ right. A large dense part becomes one call, since unrolled it would exceed the caches."""
    left_used, right_used = get_sparsity_mask(left), get_sparsity_mask(right)
    inner = np.flatnonzero(left_used.any(axis=0) & right_used.any(axis=1))
    left_used, right_used = left_used[:, inner], right_used[inner]
    dense_rows, dense_columns = (
        left_used.sum(axis=1) > _MAX_SPARSE_ENTRIES,
        right_used.sum(axis=0) > _MAX_SPARSE_ENTRIES,
    )
    terms = left_used[dense_rows].sum(axis=0) @ right_used[:, dense_columns].sum(axis=1)
    if terms < max(_MIN_TILED_MULTIPLICATIONS, dense_rows.sum() * len(inner) * dense_columns.sum() / 3):
        return left @ right
    i, other_i, j, other_j = (
        np.flatnonzero(mask).tolist() for mask in (dense_rows, ~dense_rows, dense_columns, ~dense_columns)
    )
    result = ca.SX(left.size1(), right.size2())
    result[other_i, :] = left[other_i, :] @ right
    result[i, other_j] = left[i, :] @ right[:, other_j]
    factors = left[i, inner.tolist()], right[inner.tolist(), j].T
    padded = [
        ca.vertcat(factor, ca.SX(-factor.size1() % size, len(inner)))
        for factor, size in zip(factors, TILE, strict=True)
    ]
    height, width = (factor.size1() for factor in padded)
    entries = _declare_product(height, len(inner), width)(flatten_rows(ca.vertcat(*padded)))
    result[i, j] = ca.reshape(entries, width, height).T[: len(i), : len(j)]
    return result


def get_product_shape(function: ca.Function) -> list[int]:
    """Rows, inner length and columns, if this is a call that `multiply_matrices` made."""
    kind, *sizes = function.name().split("_")
    return [int(size) for size in sizes] if kind == "product" else []


@cache
def _declare_product(height: int, inner: int, width: int) -> ca.Function:
    """Defined by the compiler: the left's rows and the right's columns -> the result's rows."""
    factors = ca.SX.sym("factors", (height + width) * inner)
    placeholder = ca.repmat(ca.sum1(factors) * np.nan, height * width)
    return ca.Function(f"product_{height}_{inner}_{width}", [factors], [placeholder], {"never_inline": True})


def get_sparsity_mask(matrix: ca.SX) -> np.ndarray:
    """Where the matrix is structurally nonzero."""
    return ca.DM(matrix.sparsity(), 1).full() > 0


def pack_triangle(matrix: np.ndarray) -> np.ndarray:
    return matrix[np.tri(len(matrix), dtype=bool)]


def unpack_triangle(packed: np.ndarray, size: int) -> np.ndarray:
    matrix = np.empty((size, size))
    lower = np.tri(size, dtype=bool)
    matrix[lower] = matrix.T[lower] = packed
    return matrix
