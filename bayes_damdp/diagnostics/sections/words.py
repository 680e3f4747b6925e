"""Pieces of sentences."""

from collections.abc import Sequence

NAMED = 4


def some(names: Sequence[str]) -> str:
    """Return the first few names as a list in prose, counting the rest."""
    listed = [*names[:NAMED], *([f"{len(names) - NAMED:,} more"] if len(names) > NAMED else [])]
    return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def percent(share: float) -> str:
    """Return a share as a percentage that is never rounded to none or all."""
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
