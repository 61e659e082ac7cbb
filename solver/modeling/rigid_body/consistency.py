"""Physically consistent link inertias that have given base parameters.

Each link's pseudo-inertia is J = (U V)(U V)', for the file's factor U and an upper triangular V whose
diagonal is exp(.). Every V gives a positive definite J (Rucker and Wensing's log-Cholesky form).
"""

from collections.abc import Mapping

import numpy as np
lazy from scipy.optimize import least_squares

from .inertia import build_transform_matrix, from_pseudo_inertia, to_pseudo_inertia
from .model import RigidBodyModel

_PRIOR_WEIGHT = (
    0.01  # on log V, against base parameters in standard deviations: it only settles the null space
)
_UPPER = np.triu_indices(4)


def find_consistent_inertias(
    model: RigidBodyModel, values: Mapping[str, float], covariance: np.ndarray
) -> dict[str, np.ndarray]:
    """The ten parameters of each segment's heaviest link, by its name. `covariance` is in the model's order.

    They minimize the Mahalanobis distance to the base parameters in `values`.
    """
    tree, regressor, base = model.tree, model.regressor, model.unknowns.base
    rows = [i for i, name in enumerate(base.independent) if name in model.unknowns.link_stds]
    names = [base.independent[i] for i in rows]
    if not names:
        return {}
    to_base = np.zeros((len(names), len(regressor.names)))
    to_base[range(len(names)), [regressor.names.index(name) for name in names]] = 1
    to_base[:, [regressor.names.index(name) for name in base.dependent]] = base.weights[rows]
    file_errors = to_base @ list(regressor.file_values.values()) - [values[name] for name in names]
    indices = [model.parameter_names.index(name) for name in names]
    covariance = covariance[np.ix_(indices, indices)]
    whitening = np.linalg.inv(np.linalg.cholesky(covariance + 1e-9 * np.diag(covariance.diagonal())))

    link_names, factors, slopes = [], [], []
    for index, segment_names in enumerate(regressor.segment_names):
        links = {
            name: link for name, link in tree.links.items() if link.segment == index and not link.is_site
        }
        if links:
            name = max(links, key=lambda name: links[name].inertia[0])
            # A floor on the eigenvalues lets a massless or infinitely thin link change too.
            floor = 1e-3 * np.array([model.unknowns.link_stds[segment_names[i]] for i in (4, 4, 4, 0)])
            flipped = (to_pseudo_inertia(links[name].inertia) + np.diag(floor))[::-1, ::-1]
            to_segment = build_transform_matrix(
                np.linalg.solve(regressor.segment_poses[index], links[name].pose)
            )
            link_names.append(name)
            factors.append(np.linalg.cholesky(flipped)[::-1, ::-1])
            slopes.append(to_base[:, [regressor.names.index(key) for key in segment_names]] @ to_segment)
    file_inertias = np.concatenate([tree.links[name].inertia for name in link_names])
    slope = np.hstack(slopes)

    def compute_inertias(unknowns: np.ndarray) -> np.ndarray:
        inertias = []
        for U, entries in zip(factors, unknowns.reshape(-1, 10), strict=True):
            V = np.zeros((4, 4))
            V[_UPPER] = entries
            np.fill_diagonal(V, np.exp(V.diagonal()))
            inertias.append(from_pseudo_inertia(U @ V @ V.T @ U.T))
        return np.concatenate(inertias)

    def compute_residuals(unknowns: np.ndarray, weight: float) -> np.ndarray:
        errors = file_errors + slope @ (compute_inertias(unknowns) - file_inertias)
        return np.concatenate([whitening @ errors, weight * unknowns])

    # Lowering the prior's weight in stages follows the solutions nearest to the file.
    unknowns = np.zeros(len(file_inertias))
    for weight in _PRIOR_WEIGHT * np.array([1e4, 1e3, 1e2, 10, 1]):
        unknowns = least_squares(compute_residuals, unknowns, args=(weight,), max_nfev=40).x
    return dict(zip(link_names, compute_inertias(unknowns).reshape(-1, 10), strict=True))
