"""One agent against one truth with one seed, and how far it has got."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.environments.precision import double_from
from bayes_damdp.keys import is_key
from bayes_damdp.model.damdp import Tables
from bayes_damdp.model.labels import digest
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.checks import check_reward_ranges
from bayes_damdp.priors import Statistics
from bayes_damdp.problems import Simulator
from bayes_damdp.runs.arena import Arena
from bayes_damdp.runs.concentration import Concentration
from bayes_damdp.runs.host_loop import Simulated
from bayes_damdp.runs.identity import code_of, settings_of

type Leaves = list[np.ndarray]

type Piece = dict[str, np.ndarray]
"""What a stretch of a trial adds to its result: arrays that are joined along their first axis.

They are the arena's rows, ``seconds``, the ``recorded`` times, and the leaves of the statistics and the
concentration at those times, as ``record0``, ``record1`` and so on.
"""


class Match:
    """An agent in an arena, with the state that its trials start from.

    Attributes
    ----------
    double
        Whether it is played in JAX's 64-bit mode, in which all that touches its states must then run.
    """

    def __init__(self, arena: Arena, agent: Any, length: int = 0) -> None:
        self.arena, self.agent, self._double_from = arena, agent, double_from(arena.structure, agent)
        self._start(length >= self._double_from)

    def allow_for(self, length: int) -> None:
        """Take the precision that trials of this length need. Call it before anything else."""
        if not self.double and length >= self._double_from:
            self._start(True)

    def _start(self, double: bool) -> None:
        self.double = double
        with jax.enable_x64(double):
            self._leaves, self._tree = jax.tree.flatten(self.arena.start(self.agent))
            # By way of the host, a first state has exactly the types of one that is restored.
            self.first, self.world = self.restore(to_host(self._leaves)), self.arena.world

    def restore(self, leaves: Leaves) -> Any:
        """Undo `to_host` for a state, or for a batch of them."""
        return jax.tree.unflatten(
            self._tree,
            [
                jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like)) if is_key(like) else leaf
                for leaf, like in zip(jax.device_put(leaves), self._leaves, strict=True)
            ],
        )

    @cached_property
    def prior(self) -> Posterior | None:
        """The agent's posterior before it plays, or None if it keeps none."""
        with jax.enable_x64(self.double):
            keeps = self.arena.belief(self.agent, self.first) is not None
            return self.arena.posterior(self.agent, self.first) if keeps else None

    @cached_property
    def regret_kind(self) -> str:
        """What the agent's regret measures."""
        with jax.enable_x64(self.double):
            return self.arena.regret_kind(self.agent, self.first)

    @cached_property
    def approximation(self) -> str:
        """How the agent's inference or planning is approximate; empty if neither is."""
        with jax.enable_x64(self.double):
            return self.arena.approximation(self.agent, self.first)

    @cached_property
    def record_form(self) -> Any:
        """The pytree structure of what is recorded of that posterior."""
        return jax.tree.structure((self.prior and self.prior.statistics, Concentration(0, 0, 0)))

    @cached_property
    def form(self) -> Any:
        """What matches must have in common to be played as one batch."""
        leaves, tree = jax.tree.flatten((self.first, self.world))
        return tree, self.double, tuple(map(np.shape, leaves))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the problem, the agent and its first state."""
        arena = self.arena
        truth: list[Any] = (
            [arena.fingerprint, arena.optimum]
            if isinstance(arena, Simulated)
            else [arena.vector, *code_of(arena.problem)]
        )
        leaves = to_host((self.first, self.world))
        return digest(arena.structure.fingerprint, *truth, *settings_of(self.agent), *leaves)


@dataclass(eq=False)
class Trial:
    """A match with a seed: its ``state`` and ``pieces`` after ``done`` episodes or steps.

    Against a `Simulator` it also has its own ``simulator`` or, from a checkpoint, only that one's ``memory``.
    """

    name: str
    match: Match
    seed: int
    done: int = 0
    state: Leaves | None = None
    pieces: list[Piece] = field(default_factory=list)
    simulator: Simulator | None = None
    memory: str | None = None
    finished: bool = False
    error: Exception | None = None

    def joined(self, name: str) -> np.ndarray:
        """Return one of the pieces' arrays, for the whole trial."""
        return np.concatenate([piece[name] for piece in self.pieces if name in piece])

    def records(self, times: Any) -> tuple[Statistics, Concentration]:
        """Return the statistics and the concentration at recorded times, if the agent has a posterior."""
        # A trial that was extended also has a record from where it once ended.
        kept, form = np.searchsorted(self.joined("recorded"), times), self.match.record_form
        return form.unflatten(self.joined(f"record{number}")[kept] for number in range(form.num_leaves))

    def finish_at(self, length: int) -> bool:
        """Finish if the trial has this length and saw nothing that its priors rule out; return whether."""
        if self.state is not None and self.done == length and length in self.joined("recorded"):
            if self.match.prior is not None:
                learned = self.match.prior.with_statistics(self.records(length)[0])
                # A truth drawn from a prior's tail is no mistake in the range.
                if not (isinstance(problem := self.match.arena.problem, Tables) and problem.drawn):
                    check_reward_ranges(learned)
            self.finished, self.simulator = True, None
        return self.finished


class Cell(NamedTuple):
    """One point of a grid: its label on each axis, and each agent's trials or why there are none."""

    labels: dict[str, Any]
    trials: dict[str, list[Trial] | Exception]


def recorded_times(length: int) -> list[int]:
    """Return after how many episodes or steps the posterior is kept: at the ends, and five times a decade."""
    steps = (step * 10**power for power in range(10) for step in (1, 2, 3, 5, 7))
    return [0, *(step for step in steps if step < length), length]


def to_host(tree: Any) -> Leaves:
    """Return a pytree's leaves as NumPy arrays."""
    return [np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf) for leaf in jax.tree.leaves(tree)]


def stack[Tree](trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
