"""Users' numbers as checked arrays."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_damdp.errors import InputError

if TYPE_CHECKING:
    import jax

type Array = np.ndarray | jax.Array

ROW_TOLERANCE = 1e-5


def numbers(value: object, where: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return a finite float64 copy of ``value``, of exactly ``shape`` if one is given."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        if shape == ():
            raise InputError(f"{where} must be a number, not {value!r:.200}") from error
        entry = str(error).partition("could not convert string to float:")[2]
        hint = f", but holds{entry:.200}" if entry else ""
        raise InputError(f"{where} must be a rectangular array of numbers{hint}") from error
    if shape is not None and array.shape != shape:
        raise InputError(f"{where} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{where} holds NaN or an infinite value{_position(~np.isfinite(array))}")
    return array


def probabilities(
    value: object, where: str, shape: tuple[int, ...], checked: np.ndarray | bool = True
) -> np.ndarray:
    """Return rows that sum to 1. Rows outside ``checked`` can never be reached, so may be all zero."""
    table = numbers(value, where, shape)
    if (table < 0).any():
        raise InputError(f"{where} holds a negative probability{_position(table < 0)}")
    totals = table.sum(-1)
    wrong = (np.abs(totals - 1) > ROW_TOLERANCE) & ((totals > 0) | checked)
    if wrong.any():
        raise InputError(f"{where}: the row{_position(wrong)} sums to {totals[wrong].flat[0]:.6g}, not 1")
    table[totals == 0] = 1
    return table / table.sum(-1, keepdims=True)


def mask(value: object, where: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return ``value`` as a Boolean array."""
    array = numbers(value, where, shape)
    if ((array != 0) & (array != 1)).any():
        raise InputError(f"{where} must hold only True and False")
    return array.astype(bool)


def whole(value: object, where: str, least: int = 0, most: int = 2**31 - 1) -> int:
    """Return ``value`` as an integer from ``least`` to ``most``."""
    number = float(numbers(value, where, ()))
    if not number.is_integer() or not least <= number <= most:
        raise InputError(f"{where} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(number)


def _position(found: np.ndarray) -> str:
    return f" at {np.argwhere(found)[0].tolist()}" if found.ndim else ""
