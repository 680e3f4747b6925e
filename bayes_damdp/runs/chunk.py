"""The unit of work: a few seconds of one trial, or of a batch of seeds. It touches no file."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple, cast

import jax
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.agents.host import beliefs_in, pause_times
from bayes_damdp.agents.learning import caught_up, resumed
from bayes_damdp.environments.stepped import RunningSimulator
from bayes_damdp.environments.true_model import TrueModel
from bayes_damdp.keys import as_key
from bayes_damdp.runs import compiled_loop
from bayes_damdp.runs.compiled_loop import MAX_ROWS, LoopOptions
from bayes_damdp.runs.concentration import concentration
from bayes_damdp.runs.trial import AgentOnProblem, HostState, Piece, recorded_times, stack, to_host


class ChunkRequest(NamedTuple):
    """A request to play some seeds further.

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
    states: list[HostState] | None
    start: int
    length: int
    keep: bool
    double: bool
    seconds: float
    simulator: RunningSimulator | None
    memory: str | None


class Chunk(NamedTuple):
    """How far the seeds of a request got, with each one's state and piece, and any simulator."""

    stop: int
    states: list[HostState]
    pieces: list[Piece]
    simulator: RunningSimulator | None


def play_chunk(
    setups: Sequence[AgentOnProblem], request: ChunkRequest, stopped: Callable[[], bool] = bool
) -> Chunk:
    """Play each seed until the end, the request's time is up, or ``stopped()``."""
    with jax.enable_x64(setups[0].double):
        batch, now, recorded = SeedBatch(setups, request), request.start, recorded_times(request.length)
        stops = iter(sorted(time for time in {*recorded, *batch.pauses, *batch.changes} if time > now))
        if request.states is None:
            batch.resume(0)
        if request.states is None or now == request.length:
            batch.record(now)
        due, count, deadline = next(stops, now), 1, perf_counter() + request.seconds
        while now < request.length:
            began, stop = perf_counter(), min(now + count, due)
            batch.play(now, stop)
            batch.resume(stop)
            pace, now = (perf_counter() - began) / (stop - now), stop
            batch.seconds += perf_counter() - began
            if now == due:
                due = next(stops, now)
                if now in recorded:
                    batch.record(now)
            if perf_counter() >= deadline or stopped():
                break
            count = min(max(int((deadline - perf_counter()) / pace), 1), MAX_ROWS)
        return batch.chunk(now)


class SeedBatch:
    """Seeds that move in step. Several have a leading axis and are played by `jax.vmap`; one is not."""

    def __init__(self, setups: Sequence[AgentOnProblem], request: ChunkRequest) -> None:
        self.setup = setup = setups[0]
        self.request, self.many = request, len(setups) > 1
        # A result holds `Statistics`. A prior that keeps its own gets them again from the episodes.
        keep = request.keep or any(belief.folds for belief in beliefs_in(setup.first.schedule.agent))
        self.options = LoopOptions(keep, self.many, len(set(setups)) > 1)
        self.environments = [one.environment for one in setups]
        self.changes = {time for one in set(self.environments) for time in one.changes}
        self.rows: dict[str, list[np.ndarray]] = {}
        self.recorded: list[int] = []
        self.state, self.key, self.seconds = setup.first, as_key(request.seeds[0]), 0.0
        self.simulator, self.pauses = request.simulator, set[int]()
        if self.many or request.states:
            firsts = {one: to_host(one.first) for one in dict.fromkeys(setups) if not request.states}
            self.state = setup.restore(self._gather(request.states or [firsts[one] for one in setups]))
        if self.many:
            self.key = jax.vmap(partial(jax.random.key, impl=jax.random.key_impl(self.key)))(
                np.array(request.seeds)
            )
        if setup.host_loop:
            self.simulator = self.simulator or setup.host_loop.simulator_after(
                request.start, self.key, request.memory
            )
        else:
            self.truth = self._truth(request.start)
            self.pauses = pause_times(setup.agent, setup.first.schedule.agent, request.length)
            # Compile off the clock.
            compiled_loop.play(setup.methods, self.options, self.state, self.truth, self.key, 0, 0)

    def play(self, start: int, stop: int) -> None:
        setup, state = self.setup, self.state
        if setup.host_loop and self.simulator:
            self.state, trace = setup.host_loop.play(
                state, self.simulator, self.key, start, stop, self.options.keep
            )
        else:
            self.truth = self._truth(start) if start in self.changes else self.truth
            self.state, trace = compiled_loop.play(
                setup.methods, self.options, state, self.truth, self.key, start, stop
            )
        for name, rows in trace.items():
            self.rows.setdefault(name, []).append(self._by_seed(rows)[:, : stop - start].copy())

    def resume(self, time: int) -> None:
        """Do the agent's work in Python if this is one of its pauses, a seed at a time."""
        if time in self.pauses:
            states = []
            for seed, leaves in zip(self.request.seeds, self._states(), strict=True):
                schedule, position = self.setup.restore(leaves)
                states.append(to_host((resumed(self.setup.agent, schedule, time, as_key(seed)), position)))
            self.state = self.setup.restore(self._gather(states))

    def record(self, time: int) -> None:
        """Keep the posterior's statistics and concentration."""
        self.recorded.append(time)
        if self.setup.bayesian:
            belief = self.setup.bayesian.belief(caught_up(self.setup.methods, self.state.schedule).agent)
            truths = (one.at(max(time - 1, 0)).truth_on(belief.structure) for one in self.environments)
            compared = self._gather([(vector, reachable.cells) for vector, reachable in truths])
            measured = belief.statistics, concentration(belief, *compared)
            for number, leaf in enumerate(jax.tree.leaves(measured)):
                self.rows.setdefault(f"record{number}", []).append(self._by_seed(leaf)[:, None])

    def chunk(self, stop: int) -> Chunk:
        count = len(self.request.seeds)
        common = {"recorded": np.array(self.recorded, int), "seconds": np.array([self.seconds / count])}
        joined = {name: np.concatenate(parts, 1) for name, parts in self.rows.items()}
        pieces = [common | {name: rows[at] for name, rows in joined.items()} for at in range(count)]
        return Chunk(stop, self._states(), pieces, self.simulator)

    def _truth(self, time: int) -> TrueModel:
        truths = [one.at(time).true_model for one in self.environments]
        return jax.device_put(stack(truths)) if self.options.many_truths else cast(TrueModel, truths[0])

    def _gather[Tree](self, trees: list[Tree]) -> Tree:
        return stack(trees) if self.many else trees[0]

    def _by_seed(self, array: ArrayLike) -> np.ndarray:
        return np.asarray(array) if self.many else np.asarray(array)[None]

    def _states(self) -> list[HostState]:
        leaves = [self._by_seed(leaf) for leaf in to_host(self.state)]
        return [[leaf[at] for leaf in leaves] for at in range(len(self.request.seeds))]
