"""The unit of work: a few seconds of one trial, or of a batch of seeds. It touches no file."""

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.keys import as_key, resume_key
from bayes_damdp.problems import Simulator
from bayes_damdp.runs.concentration import concentration
from bayes_damdp.runs.host_loop import Simulated
from bayes_damdp.runs.trial import Leaves, Match, Piece, recorded_times, stack, to_host

_COMPILING = threading.Lock()


class Order(NamedTuple):
    """Where some seeds are, and what is asked of them.

    Attributes
    ----------
    seeds, states
        The seeds, and their states after ``start`` episodes or steps; None if they have not begun.
    length
        Where they end.
    keep
        Whether to keep the episodes.
    double
        Whether the caller's JAX is in 64-bit mode, a setting that neither threads nor workers inherit.
    seconds
        About how long to play before handing back.
    simulator, memory
        Those of the one trial, if it plays against a `Simulator`.
    """

    seeds: list[int]
    states: list[Leaves] | None
    start: int
    length: int
    keep: bool
    double: bool
    seconds: float
    simulator: Simulator | None
    memory: str | None


class Stretch(NamedTuple):
    """How far the seeds of an order got, with each one's state and piece, and any simulator."""

    stop: int
    states: list[Leaves]
    pieces: list[Piece]
    simulator: Simulator | None


def advance(matches: Sequence[Match], order: Order, stopped: Callable[[], bool] = bool) -> Stretch:
    """Play each seed in its match until the end, the order's time is up, or ``stopped()``."""
    with jax.enable_x64(matches[0].double):
        batch = _Batch(matches, order)
        batch.compile()
        now, recorded = order.start, recorded_times(order.length)
        pauses = batch.pauses(order.length)
        stops = iter(sorted(time for time in {*recorded, *pauses} if time > now))
        if order.states is None and 0 in pauses:
            batch.resume(0)
        if order.states is None or now == order.length:
            batch.record(now)
        due, count, deadline = next(stops, now), 1, perf_counter() + order.seconds
        while now < order.length:
            began, stop = perf_counter(), min(now + count, due)
            batch.play(now, stop)
            if stop in pauses:
                batch.resume(stop)
            pace, now = (perf_counter() - began) / (stop - now), stop
            batch.seconds += perf_counter() - began
            if now == due:
                due = next(stops, now)
                if now in recorded:
                    batch.record(now)
            if perf_counter() >= deadline or stopped():
                break
            count = min(max(int((deadline - perf_counter()) / pace), 1), matches[0].arena.chunk)
        return batch.stretch(now)


class _Batch:
    """Seeds that move in step. Several have a leading axis and are played by `jax.vmap`; one is not."""

    def __init__(self, matches: Sequence[Match], order: Order) -> None:
        self.matches, self.order, self.many = matches, order, len(matches) > 1
        self.match, self.arena, self.agent = matches[0], matches[0].arena, matches[0].agent
        self.rows: dict[str, list[np.ndarray]] = {}
        self.recorded: list[int] = []
        self.seconds = 0.0
        self.state, self.key = self.match.first, as_key(order.seeds[0])
        self.world, self.simulator = self.match.world, order.simulator
        if isinstance(self.arena, Simulated):
            if self.simulator is None:
                self.simulator = self.arena.simulator_after(order.start, self.agent, self.key, order.memory)
            self.world = self.simulator
        if self.many or order.states:
            firsts = {match: to_host(match.first) for match in dict.fromkeys(matches) if not order.states}
            self.state = self.match.restore(self._gather(order.states or [firsts[m] for m in matches]))
        if self.many:
            self.key = jax.vmap(partial(jax.random.key, impl=jax.random.key_impl(self.key)))(
                np.array(order.seeds)
            )
            shared = len(set(matches)) == 1
            if not shared:
                self.world = jax.device_put(stack([match.world for match in matches]))
            self._axes = 0, None if shared else 0, 0
        if (belief := self.arena.belief(self.agent, self.match.first)) is not None:
            truths = (match.arena.on(belief.structure) for match in matches)
            self.truth = self._gather([(vector, can_occur.cells) for vector, can_occur in truths])

    def compile(self) -> None:
        """Compile the loop off the clock. Done for one agent at a time, it lowers peak memory."""
        with _COMPILING:
            began = perf_counter()
            self._call(0, 0)
            if perf_counter() - began > 0.2 and sys.platform == "linux":
                # glibc would keep the few hundred megabytes that the compiler has freed.
                getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def play(self, start: int, stop: int) -> None:
        self.state, trace = self._call(start, stop)
        for name, rows in trace.items():
            self.rows.setdefault(name, []).append(self._by_seed(rows)[:, : stop - start].copy())

    def pauses(self, length: int) -> set[int]:
        return self.arena.pauses(self.agent, self.match.first, length) if self.arena.compiled else set()

    def resume(self, time: int) -> None:
        """Let the agent work on the host, a seed at a time."""
        resumed = []
        for seed, leaves in zip(self.order.seeds, self._states(), strict=True):
            key = resume_key(as_key(seed), time)
            resumed.append(to_host(self.arena.resume(self.agent, self.match.restore(leaves), time, key)))
        self.state = self.match.restore(self._gather(resumed))

    def record(self, time: int) -> None:
        self.recorded.append(time)
        if (belief := self.arena.belief(self.agent, self.state)) is not None:
            leaves = jax.tree.leaves((belief.statistics, concentration(belief, *self.truth)))
            for number, leaf in enumerate(leaves):
                self.rows.setdefault(f"record{number}", []).append(self._by_seed(leaf)[:, None])

    def stretch(self, stop: int) -> Stretch:
        count = len(self.matches)
        common = {"recorded": np.array(self.recorded, int), "seconds": np.array([self.seconds / count])}
        joined = {name: np.concatenate(parts, 1) for name, parts in self.rows.items()}
        pieces = [common | {name: rows[at] for name, rows in joined.items()} for at in range(count)]
        return Stretch(stop, self._states(), pieces, self.simulator)

    def _call(self, start: int, stop: int) -> tuple[Any, dict[str, Any]]:
        def play(state: Any, world: Any, key: jax.Array) -> tuple[Any, dict[str, Any]]:
            return self.arena.play(self.agent, state, world, key, start, stop, self.order.keep)

        return (jax.vmap(play, self._axes) if self.many else play)(self.state, self.world, self.key)

    def _gather[Tree](self, trees: list[Tree]) -> Tree:
        return stack(trees) if self.many else trees[0]

    def _by_seed(self, array: Any) -> np.ndarray:
        return np.asarray(array) if self.many else np.asarray(array)[None]

    def _states(self) -> list[Leaves]:
        leaves = [self._by_seed(leaf) for leaf in to_host(self.state)]
        return [[leaf[at] for leaf in leaves] for at in range(len(self.matches))]
