"""The compiled loop: an agent against true tables, on a graph or in a factored MDP."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from bayes_damdp.agents.protocol import Methods
from bayes_damdp.agents.schedule import Schedule, ready_in
from bayes_damdp.compilation import shared_jit, unfused
from bayes_damdp.environments.real import TrueFunctions
from bayes_damdp.environments.records import BATCH
from bayes_damdp.environments.true_model import TrueModel
from bayes_damdp.keys import Time
from bayes_damdp.model import Episode, Steps

MAX_ROWS = 2048
"""The most episodes or steps in one call of a loop."""

type Trace = dict[str, jax.Array]
"""The ``regret``, the ``reward`` and any fields that are kept, with a row for each episode or step."""


class LoopState(NamedTuple):
    """Where a trial is: the agent on its schedule and, in a system that never resets, its states."""

    schedule: Schedule
    states: jax.Array | None


@jax.tree_util.register_static
@dataclass(frozen=True)
class LoopOptions:
    """Whether to ``keep`` what is observed, and whether states and truths lead with an axis of seeds."""

    keep: bool
    many_seeds: bool = False
    many_truths: bool = False


@shared_jit
def play(
    methods: Methods,
    options: LoopOptions,
    state: LoopState,
    truth: TrueModel,
    key: jax.Array,
    start: int,
    stop: int,
) -> tuple[LoopState, Trace]:
    """Play from ``start`` to ``stop``. Neither is compiled in, so how a run is cut up changes nothing."""
    one_seed = partial(_play, methods, options.keep, start, stop)
    each_seed = jax.vmap(one_seed, (0, 0 if options.many_truths else None, 0))
    return (each_seed if options.many_seeds else one_seed)(state, truth, key)


def _play(
    methods: Methods, keep: bool, start: int, stop: int, state: LoopState, truth: TrueModel, key: jax.Array
) -> tuple[LoopState, Trace]:
    def turn(carry: tuple[Time, LoopState, Trace]) -> tuple[Time, LoopState, Trace]:
        time, (schedule, states), trace = carry
        context = truth.context(key, time) if isinstance(truth, TrueFunctions) else None
        schedule, policy = ready_in(context, schedule, methods, key, time)
        count = jnp.minimum(schedule.room, stop - time) if states is not None else 1
        observed, regret, states = unfused(truth.play(policy, states, key, time, count))
        rows = rows_of(observed, keep) | {"regret": regret}
        trace = {
            name: jax.lax.dynamic_update_slice_in_dim(whole, rows[name].astype(whole.dtype), time - start, 0)
            for name, whole in trace.items()
        }
        return time + count, LoopState(schedule.record(methods, observed, count), states), trace

    first = jax.tree.map(lambda row: jnp.zeros_like(row, shape=(MAX_ROWS + BATCH, *row.shape)), truth.blank)
    trace = rows_of(first, keep) | {"regret": jnp.zeros(MAX_ROWS + BATCH)}
    carry: tuple[Time, LoopState, Trace] = start, state, trace
    return jax.lax.while_loop(lambda carry: carry[0] < stop, turn, carry)[1:]


def rows_of(observed: Episode | Steps, keep: bool) -> Trace:
    """Return each episode's or step's total ``reward`` and, to ``keep`` them, its fields."""
    fields = {name: rows for name, rows in observed._asdict().items() if keep and rows is not None}
    return {"reward": observed.rewards.sum(-1)} | fields
