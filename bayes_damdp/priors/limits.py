"""Refusing an array before its memory is taken."""

from bayes_damdp.errors import InputError

MAX_NUMBERS = 100_000_000
"""The most numbers in one of a prior's arrays."""


def check_size(numbers: int, what: str, remedy: str) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(f"{what} would be {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}: {remedy}")
