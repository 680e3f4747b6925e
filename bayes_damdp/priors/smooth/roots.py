"""Linear regressions kept as triangular square roots, which float32 can hold where sums of squares fail.

A *root* is the R of the QR decomposition of ``[features | targets]``. Arrays of them have the axes (class,
group, row, column): each group has weights and a noise of its own. All work in NumPy or JAX.
"""

import jax
import numpy as np

from bayes_damdp.priors.numerics import Array, namespaces

HOST_ROWS = 2**14


def extended(roots: Array, group: Array, rows: Array) -> Array:
    """Return the roots with more rows, given each one's flat position over classes and groups, or -1."""
    flat = roots.reshape(-1, *roots.shape[2:])
    if isinstance(rows, np.ndarray):
        flat = np.array(flat, float)
        for one in np.unique(group[group >= 0]):
            flat[one] = np.linalg.qr(np.vstack([flat[one], rows[group == one]]), mode="r")
        return flat.reshape(roots.shape)
    xp = jax.numpy
    touched = xp.arange(len(flat)) if len(flat) <= len(group) else group.clip(0)
    own = xp.where((group == touched[:, None])[..., None], rows, 0)
    longer = xp.linalg.qr(xp.concat([xp.asarray(flat)[touched], own], axis=1), mode="r")
    return xp.asarray(flat).at[touched].set(longer).reshape(roots.shape)


def with_a_surprise(roots: Array, size: int, most: float) -> Array:
    """Return the roots with one residual more in each group whose targets never varied, as they may yet.

    Its square is the ``most`` that one can be, or all that the class's targets vary by if that is less. The
    first of the ``size`` features must be 1.
    """
    xp = roots.__array_namespace__()
    count, varied = roots[..., 0, 0] ** 2, (roots[..., 1:, size:] ** 2).sum((-2, -1))
    rounding = (count * xp.finfo(roots.dtype).eps) ** 2 * (roots[..., 0, size:] ** 2).sum(-1)
    steady = (count > 1.5) & (varied <= 4 * rounding)
    surprise = steady * xp.minimum(varied.sum(1, keepdims=True), most) ** 0.5
    last = np.arange(roots.shape[-1]) == roots.shape[-1] - 1
    return roots + surprise[..., None, None] * np.outer(last, last)


def regularised(roots: Array, scales: Array) -> Array:
    """Return the posterior's roots, if the weights' prior sds are ``scales`` times the noise, by class."""
    xp, (size, width) = roots.__array_namespace__(), (scales.shape[-1], roots.shape[-1])
    prior = xp.broadcast_to(xp.eye(size, width) / scales[:, None, :, None], (*roots.shape[:2], size, width))
    return xp.linalg.qr(xp.concat([roots, prior], axis=-2), mode="r")


def weights(roots: Array, size: int, shift: Array | float = 0.0) -> Array:
    """Return the posterior mean of ``size`` weights for each target, or a draw if ``shift`` is noise."""
    square, targets = roots[..., :size, :size], roots[..., :size, size:] + shift
    if isinstance(targets, np.ndarray):
        return np.linalg.solve(square, targets)
    return jax.scipy.linalg.solve_triangular(square, targets)


def residual(roots: Array, size: int) -> Array:
    """Return each group's sum of squares that ``size`` features leave."""
    return (roots[..., size:, size:] ** 2).sum((-2, -1))


def log_evidence(roots: Array, counts: Array, sds: Array, noises: np.ndarray, worth: float | None) -> Array:
    """Return the log marginal likelihood by class and noise, given the weights' sds and the groups' counts.

    A group's variances, of its noise and of its weights, have a common factor. It is InverseGamma(worth,
    worth), or 1 if ``worth`` is None.
    """
    (xp, special), size = namespaces(roots), len(sds)
    targets = roots.shape[-1] - size
    axes, singular, _ = xp.linalg.svd(roots[..., :size, :size] * sds)
    along, signal = ((axes.mT @ roots[..., :size, size:]) ** 2).sum(-1), (singular[..., None] / noises) ** 2
    squares = ((along[..., None] / (1 + signal)).sum(-2) + residual(roots, size)[..., None]) / noises**2
    half, fit = targets * counts[..., None] / 2, -squares / 2
    if worth is not None:
        gammas = special.gammaln(worth + half) - special.gammaln(worth) - half * np.log(worth)
        fit = gammas - (worth + half) * xp.log1p(squares / (2 * worth))
    return (fit - targets * xp.log1p(signal).sum(-2) / 2 - half * np.log(2 * np.pi * noises**2)).sum(1)
