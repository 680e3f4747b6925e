"""Edges that may or may not be there, and the prior over each child's parents."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations
from typing import Any

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model.labels import Label, from_json, text, to_json

type Edge = tuple[Label, Label]
type Rule = Callable[[Label], Iterable[Label]]
"""Gives the parents that a child might have."""

MAX_SETS = 500_000
"""The most parent sets, over all the children."""
HOW_TO_NARROW = "lower max_parents, list fewer candidates, or state the edges that you know"


@dataclass(frozen=True)
class Candidates:
    """The edges that a structure leaves open. It is false if there are none.

    Before any data, children are independent. Each edge that a child with n candidates takes divides the
    probability of its parent set by n + 1, so it expects about one.

    Attributes
    ----------
    parents
        Each child's candidate parents, for the children that have any.
    room
        How many of them each can take.
    max_parents
        The limit as it was given.
    """

    parents: Mapping[Label, tuple[Label, ...]] = field(default_factory=dict)
    room: Mapping[Label, int] = field(default_factory=dict)
    max_parents: int = 3

    def __bool__(self) -> bool:
        return bool(self.parents)

    @property
    def edges(self) -> list[Edge]:
        """Every candidate, as (parent, child)."""
        return [(parent, child) for child, parents in self.parents.items() for parent in parents]

    def sets(self, child: Label, among: Iterable[Label]) -> Iterator[tuple[Label, ...]]:
        """Return the sets of some of its candidates that a child can take, the smallest first."""
        among = tuple(among)
        return chain.from_iterable(combinations(among, size) for size in range(self.room.get(child, 0) + 1))

    def log_prior(self, child: Label, size: int) -> float:
        """Return the log prior probability that a child takes one given set of so many candidates."""
        count = len(self.parents.get(child, ()))
        total = sum(math.comb(count, k) / (count + 1) ** k for k in range(self.room.get(child, 0) + 1))
        return -size * math.log(count + 1) - math.log(total)

    def to_json(self) -> dict[str, Any]:
        """Return the arguments that declare these, as plain values; none if there are no candidates."""
        edges = from_json(to_json(tuple(self.edges)))
        return {"candidates": edges, "max_parents": self.max_parents} if self else {}


def read_candidates(
    given: str | Iterable[Edge],
    max_parents: int,
    rules: Mapping[str, Rule],
    allowed: Rule,
    scopes: Mapping[Label, Sequence[Label]],
    *,
    certain_count: bool,
) -> Candidates:
    """Return the candidates that one of the ``rules`` names, or the listed ones, which must be ``allowed``.

    ``scopes`` are the certain parents. If they count, they take up some of ``max_parents``.
    """
    if isinstance(given, str) and given not in rules:
        raise unknown("value", given, rules, "candidates")
    rule = rules[given] if isinstance(given, str) else _listed(given, allowed, scopes)
    parents, room, sets = {}, {}, 0
    for child, certain in scopes.items():
        if (left := max_parents - certain_count * len(certain)) <= 0:
            continue
        known = set(map(text, certain))
        if own := tuple(parent for parent in rule(child) if text(parent) not in known):
            parents[child], room[child] = own, min(left, len(own))
            sets += sum(math.comb(len(own), size) for size in range(min(room[child], 30) + 1))
        if sets > MAX_SETS:
            raise InputError(
                f"the candidates make more than {MAX_SETS:,} parent sets, which is too many to list "
                f"({child!r} may take {room[child]} of {len(own):,}): {HOW_TO_NARROW}"
            )
    return Candidates(parents, room, max_parents)


def _listed(pairs: Iterable[Edge], allowed: Rule, scopes: Mapping[Label, Sequence[Label]]) -> Rule:
    """Return the rule that gives the listed parents, in the order that ``allowed`` has them."""
    if isinstance(pairs, Mapping) or not isinstance(pairs, Iterable):
        raise InputError(f"candidates must be a rule's name or a list of (parent, child), not {pairs!r:.200}")
    children, asked = {text(child): child for child in scopes}, dict[Label, set[str]]()
    for pair in pairs:
        if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
            raise InputError(f"each of the candidates must be a pair (parent, child), not {pair!r:.200}")
        parent, child = (text(from_json(end)) for end in pair)
        if child not in children:
            raise unknown("child", child, children, "candidates")
        asked.setdefault(children[child], set()).add(parent)
    found = {}
    for name, written in asked.items():
        found[name] = [parent for parent in allowed(name) if text(parent) in written]
        for parent in written - set(map(text, found[name])):
            raise InputError(
                f"{parent!r} cannot be a parent of {name!r}: in a graph it must be a node of an earlier "
                "layer, and in a factored MDP a variable or a signal"
            )
    return lambda child: found.get(child, ())
