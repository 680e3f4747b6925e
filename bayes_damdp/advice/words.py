"""Numbers as a sentence gives them."""

import math


def between(low: float, high: float) -> str:
    """Return an interval with the digits that tell its ends apart."""
    if high - low <= 1e-9 * abs(high):
        return f"{high + 0.0:.6g}"
    return f"{rounded(low, high - low)} to {rounded(high, high - low)}"


def rounded(value: float, precision: float) -> str:
    """Return a number with the decimals that would give ``precision`` two digits."""
    if precision <= 1e-9 * abs(value):
        return f"{value + 0.0:.6g}"
    decimals = max(0, 1 - math.floor(math.log10(precision)))
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def percent(share: float) -> str:
    """Return a share as a percentage that is never rounded to none or all."""
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
