"""Listing only the states that the start can reach, which are often a tiny share of all.

Many pairs of state and action lead to one distribution of the next state, an *afterstate*. Each of those is
listed once. States and afterstates are told apart by 64-bit hashes: among a million, two collide with a
probability of about 3e-8.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy

from bayes_damdp.errors import InputError
from bayes_damdp.model import Array, FactoredStructure
from bayes_damdp.planning.stationary.actions import listed_actions
from bayes_damdp.planning.stationary.exact.listed import Expectation
from bayes_damdp.planning.stationary.lookahead import Reads, lookahead
from bayes_damdp.planning.stationary.policy import FactoredPolicy, Step

MAX_ENTRIES = 12_000_000
"""The most pairs of state and action by default, and the most transitions from afterstates."""
CHUNK_ENTRIES = 2**23
"""About how many values of variables are held at a time."""
VISIT_ENTRIES = 500
"""What one more pass is counted as, so that a very long chain of states is given up too."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ReachableStates:
    """A `ListedMDP` whose transitions are sparse.

    Attributes
    ----------
    keys
        Each state's hash, in two halves. The start is the first.
    rewards, afterstates
        By state and action.
    sources, targets, chances
        The transitions, from afterstates to states, in order.
    """

    keys: Array
    rewards: Array
    afterstates: Array
    sources: Array
    targets: Array
    chances: Array
    count: int = field(metadata={"static": True})

    @property
    def start(self) -> int:
        return 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.rewards.shape[0], self.rewards.shape[1]

    @property
    def work(self) -> int:
        return self.rewards.size + self.chances.size

    def operator(self) -> tuple[jax.Array, Expectation]:
        def expect(value: jax.Array) -> jax.Array:
            parts = self.chances * jnp.take(value, self.targets, mode="clip")
            totals = jax.ops.segment_sum(parts, self.sources, self.count, indices_are_sorted=True)
            return jnp.take(totals, self.afterstates, mode="clip")

        return jnp.asarray(self.rewards), expect

    def support(self) -> Self:
        return replace(self, chances=jnp.ones_like(self.chances))

    def chain(self, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (states, actions), shape = np.nonzero(policy), (len(policy), self.count)
        taken = scipy.sparse.csr_array(
            (policy[states, actions], (states, self.afterstates[states, actions])), shape
        )
        moves = scipy.sparse.csr_array((self.chances, (self.sources, self.targets)), shape[::-1])
        return (taken @ moves).toarray(), (policy * np.where(policy > 0, self.rewards, 0)).sum(
            1, keepdims=True
        )


class Numbering:
    """Numbers hashes in the order in which they are met."""

    def __init__(self) -> None:
        self.known: dict[int, int] = {}

    def __call__(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each one's number, and a position of each that is new."""
        (codes, distinct), known, before = pd.factorize(keys), self.known, len(self.known)
        numbers = np.array([known.setdefault(key, len(known)) for key in distinct.tolist()], np.int32)
        positions = np.zeros(len(distinct), int)
        positions[codes] = np.arange(len(keys))
        return numbers[codes], positions[numbers >= before]


def reachable_states(
    structure: FactoredStructure, model: np.ndarray, limit: int = MAX_ENTRIES
) -> ReachableStates | None:
    """Search breadth first from the start. Return None as soon as a table is seen to pass the ``limit``."""
    if (listed := listed_actions(structure)) is None:
        return None
    look, joint, count = lookahead(structure), listed.joint, len(structure.states)
    kinds, outcomes = _distinct_rows(structure, model)
    paid, moves = (
        Reads.of(np.arange(len(one))[:, None], one) for one in np.split(look.by_action(joint.T), [look.terms])
    )
    earning, moving = (_summing(reads) for reads in (paid, moves))
    weights = _multipliers(count).view(np.uint64)[moves.tables]
    states, afterstates, waiting = Numbering(), Numbering(), structure.start[:, None].astype(np.int32)
    states(_hashed(waiting).view(np.uint64)[:, 0])
    pairs, transitions, entries = [], [], 0
    while waiting.size:
        here, waiting = np.split(waiting, [max(CHUNK_ENTRIES // (count * len(joint)), 1)], axis=1)
        terms, rows = np.split(look.by_state(here), [look.terms])
        read, legal = moves(kinds, rows), structure.allowed(here.T[:, None], joint)
        # An illegal action takes the place of a legal one, so that it reaches nothing new.
        taken = np.where(legal, np.arange(len(joint)), legal.argmax(1, keepdims=True))
        keys = np.take_along_axis((moving @ (weights * read.astype(np.uint64))).T, taken, 1)
        numbers, new = afterstates(keys.ravel())
        pairs.append(
            (np.where(legal, (earning @ paid(model, terms)).T, -np.inf), numbers.reshape(legal.shape))
        )
        rows = read[moves.which[:, taken.flat[new]], new // len(joint)]
        totals = np.cumsum(np.exp(np.log(np.diff(outcomes.indptr))[rows].sum(0).clip(max=100)))
        if (entries := entries + VISIT_ENTRIES + totals[-1:].sum()) > limit:
            return None
        cuts = np.flatnonzero(np.diff(totals * count // CHUNK_ENTRIES)) + 1
        for part in np.split(np.arange(len(new)), cuts):
            sources, values, chances = _successors(outcomes, rows[:, part])
            targets, found = states(_hashed(values).view(np.uint64)[:, 0])
            transitions.append((numbers[new[part]][sources], targets, chances))
            waiting = np.concatenate([waiting, values[:, found]], axis=1)
            if len(states.known) * len(joint) > limit:
                return None
    rewards, leads_to = map(np.concatenate, zip(*pairs, strict=True))
    sources, targets, chances = map(np.concatenate, zip(*transitions, strict=True))
    keys = np.fromiter(states.known, np.uint64).view(np.uint32).reshape(-1, 2)
    return ReachableStates(keys, rewards, leads_to, sources, targets, chances, len(afterstates.known))


def _distinct_rows(
    structure: FactoredStructure, model: np.ndarray
) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """Return the number of each transition row, at its first entry; and the different rows by number."""
    layout, kinds, blocks = structure.layout, np.zeros(len(model), np.int32), list[scipy.sparse.csr_array]()
    for size in set(structure.state_shape):
        tables = [
            key for key, one in layout.classes.items() if one.kind == "transition" and one.outcomes == size
        ]
        entries = layout.cells(tables).reshape(-1, size)
        _, firsts, which = np.unique(model[entries].view(f"V{8 * size}"), True, True)
        kinds[entries[:, 0]] = sum(block.shape[0] for block in blocks) + which.ravel()
        blocks.append(scipy.sparse.csr_array(model[entries[firsts]]))
        blocks[-1].resize(len(firsts), max(structure.state_shape))
    return kinds, scipy.sparse.vstack(blocks, "csr")


def _summing(reads: Reads) -> scipy.sparse.csr_array:
    """Return the matrix that adds up each action's reads."""
    actions = np.broadcast_to(np.arange(reads.which.shape[1]), reads.which.shape)
    return scipy.sparse.csr_array((np.ones(actions.size, np.uint8), (actions.ravel(), reads.which.ravel())))


def _successors(
    outcomes: scipy.sparse.csr_array, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the column, the values and the probability of each outcome of each column of rows."""
    firsts, counts = outcomes.indptr[rows], np.diff(outcomes.indptr)[rows]
    totals = counts.prod(0)
    sources = np.repeat(np.arange(len(totals)), totals)
    ranks = (np.arange(len(sources)) - (np.cumsum(totals) - totals)[sources]).astype(np.int32)
    values, chances = outcomes.indices[firsts].astype(np.int32).repeat(totals, axis=1), np.ones(len(sources))
    for variable in np.flatnonzero((counts > 1).any(1)):
        ranks, digits = np.divmod(ranks, counts[variable].repeat(totals))
        at = firsts[variable].repeat(totals) + digits
        values[variable] = outcomes.indices[at]
        chances *= outcomes.data[at]
    return sources, values, chances


def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=(count, 2), dtype=np.uint32)


def _hashed[A: Array](states: A) -> A:
    """Return the two halves of each column's hash, in a row."""
    xp, halves = states.__array_namespace__(), _multipliers(len(states)).T
    return xp.stack([xp.einsum("v,vs->s", half, states.view("uint32")) for half in halves], axis=-1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class ReachablePolicy(FactoredPolicy):
    """One of the listed actions for each step (or for all steps) and each state that the start can reach.

    In any other state `act` refuses, and compiled code takes the first legal action.
    """

    keys: Array = field(repr=False)
    choices: Array = field(repr=False)

    @classmethod
    def of(
        cls,
        structure: FactoredStructure,
        mdp: ReachableStates,
        horizon: int | None,
        choices: np.ndarray,
        discount: float,
    ) -> Self:
        order = np.lexsort(mdp.keys.T[::-1])
        tables = jax.device_put((mdp.keys[order], choices.astype(np.uint8)[:, order]))
        return cls(structure, horizon, *tables, discount=discount)

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        listed, (at, found) = listed_actions(self.structure), _find(self.keys, states)
        assert listed
        spare = self.structure.allowed(states[:, None], listed.joint).argmax(1)
        return jnp.asarray(listed.joint)[jnp.where(found, jnp.asarray(self.choices)[step, at], spare)]

    def _act(self, step: int, states: np.ndarray, rng: np.random.Generator) -> Array:
        if not _find(self.keys, states[None])[1].item():
            raise InputError(
                "the model says that this state cannot follow from the initial one, so it was not planned "
                'for: change the initial state, or plan with method="bounded"'
            )
        return super()._act(step, states, rng)


@jax.jit
def _find(keys: jax.Array, states: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return where each row of ``states`` lies among sorted hashes, and whether it is there."""
    wanted, bits = _hashed(states.T.astype(jnp.int32)), len(keys).bit_length()

    def narrow(done: jax.Array, at: jax.Array) -> jax.Array:
        tried = jnp.minimum(at + (1 << bits - 1 - done), len(keys) - 1).astype(at.dtype)
        (below, same) = keys[tried] < wanted, keys[tried] == wanted
        return jnp.where(below[:, 0] | same[:, 0] & (below | same)[:, 1], tried, at)

    at = jax.lax.fori_loop(0, bits, narrow, jnp.zeros(len(states), jnp.int32))
    return at, (keys[at] == wanted).all(1)
