"""Distances between two sets of feature vectors, one a row."""

import numpy as np

KID_BLOCK = 1000  # the most rows in one estimate, which takes time and memory by their square


def frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Between Gaussians fitted to each set, as in FID (Heusel et al., 2017)."""
    # With each covariance as R'R, the trace of the root of their product is a sum of singular values. Unlike
    # a matrix root, that stays exact when there are fewer rows than features.
    first, second = _covariance_root(a), _covariance_root(b)
    spread = np.square(first).sum() + np.square(second).sum() - 2 * np.linalg.norm(first @ second.T, "nuc")
    return max(float(np.square(a.mean(0) - b.mean(0)).sum() + spread), 0.0)


def _covariance_root(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr((rows - rows.mean(0)) / np.sqrt(len(rows) - 1), "r"))


def kernel_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The squared MMD with a cubic kernel, as in KID (Bińkowski et al., 2018).

    Row i of both sets shows the same patch, so that pair is left out, as each row's pair with itself is.
    """
    blocks = -(-len(a) // KID_BLOCK)
    estimates = []
    for x, y in ((a[start::blocks], b[start::blocks]) for start in range(blocks)):
        terms = _kernel(x, x) + _kernel(y, y) - 2 * _kernel(x, y)
        estimates.append((terms.sum() - terms.trace()) / (len(x) * (len(x) - 1)))
    return float(np.mean(estimates))


def _kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x @ y.T / x.shape[1] + 1) ** 3
