"""Limits on the memory and the compilation that a prior takes."""

from bayes_damdp.errors import InputError

MAX_NUMBERS = 100_000_000
"""The most numbers in one of a prior's arrays."""
BRIEF = {"xla_backend_optimization_level": 0}
"""The compiler's options for code that runs once and briefly, and would take seconds to optimise."""


def check_size(numbers: int, what: str, remedy: str) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(f"{what} would be {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}: {remedy}")
