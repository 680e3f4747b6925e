"""Linear regressions kept as triangular square roots, which float32 can hold where sums of squares fail.

A *root* is the R of the QR decomposition of ``[features | targets]``. Arrays of them end in the axes (class,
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


def surprise(roots: Array, size: int, most: float) -> Array:
    """Return one squared residual more for each group whose targets never varied, as they may yet.

    It is the ``most`` that one can be, or all that the class's targets vary by if that is less. The first of
    the ``size`` features must be 1.
    """
    xp = roots.__array_namespace__()
    count, varied = roots[..., 0, 0] ** 2, (roots[..., 1:, size:] ** 2).sum((-2, -1))
    rounding = (count * xp.finfo(roots.dtype).eps) ** 2 * (roots[..., 0, size:] ** 2).sum(-1)
    steady = (count > 1.5) & (varied <= 4 * rounding)
    return steady * xp.minimum(varied.sum(1, keepdims=True), most)


def regularised(roots: Array, scales: Array) -> Array:
    """Return the posterior's roots, if the weights' prior sds are ``scales`` times the noise, by class."""
    xp, (size, width) = roots.__array_namespace__(), (scales.shape[-1], roots.shape[-1])
    prior = xp.eye(size, width) / scales[..., None, :, None]
    stacked = xp.concat([roots, xp.broadcast_to(prior, (*roots.shape[:-2], size, width))], axis=-2)
    return xp.linalg.qr(stacked, mode="r")


def weights(roots: Array, size: int, shift: Array | float = 0.0) -> Array:
    """Return the posterior mean of ``size`` weights for each target, or a draw if ``shift`` is noise."""
    square, targets = roots[..., :size, :size], roots[..., :size, size:] + shift
    if isinstance(targets, np.ndarray):
        return np.linalg.solve(square, targets)
    return jax.scipy.linalg.solve_triangular(square, targets)


def residual(roots: Array, size: int) -> Array:
    """Return each group's sum of squares that ``size`` features leave."""
    return (roots[..., size:, size:] ** 2).sum((-2, -1))


def misfit(roots: Array, sds: Array, noises: np.ndarray, weight: Array | float = 1.0) -> tuple[Array, Array]:
    """Return what the marginal likelihood needs of the data, by class, group and noise.

    That is the sum of squares, with the weights' penalty, and the log determinant of the posterior's
    precision over the prior's. Every observation has the ``weight``, which may add leading axes.
    """
    xp, size = roots.__array_namespace__(), len(sds)
    axes, singular, _ = xp.linalg.svd(roots[..., :size, :size] * sds)
    along = ((axes.mT @ roots[..., :size, size:]) ** 2).sum(-1)
    weight = xp.asarray(weight)[..., None, None, None]
    signal = weight[..., None] * (singular[..., None] / noises) ** 2
    squares = (along[..., None] / (1 + signal)).sum(-2) + residual(roots, size)[..., None]
    return weight * squares, xp.log1p(signal).sum(-2)


def misfit_of_posterior(fitted: Array, scales: Array) -> tuple[Array, Array]:
    """Return the `misfit` by class and group, given roots that were `regularised` with some scales."""
    xp, size = fitted.__array_namespace__(), scales.shape[-1]
    diagonal = xp.linalg.diagonal(fitted)[..., :size] * scales[..., None, :]
    return residual(fitted, size), 2 * xp.log(abs(diagonal)).sum(-1)


def log_evidence(
    squares: Array, determinants: Array, counts: Array, noises: Array, targets: int, worth: float | None
) -> Array:
    """Return the log marginal likelihood by class and noise, given a `misfit` and the groups' counts.

    A group's variances, of its noise and of its weights, have a common factor. It is InverseGamma(worth,
    worth), or 1 if ``worth`` is None.
    """
    xp, special = namespaces(squares)
    half, fit = targets * counts[..., None] / 2, -squares / (2 * noises**2)
    if worth is not None:
        gammas = special.gammaln(worth + half) - special.gammaln(worth) - half * np.log(worth)
        fit = gammas - (worth + half) * xp.log1p(-fit / worth)
    return (fit - targets * determinants / 2 - half * xp.log(2 * np.pi * noises**2)).sum(-2)
