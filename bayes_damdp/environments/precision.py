"""When a loop leaves JAX's 32-bit numbers for 64-bit ones: wherever they could not hold what it learns.

JAX keeps a 64-bit NumPy constant in the precision in which it was first traced, and then fails to compile
it in the other. So the package's constants have 32 bits, and `kept_apart` sees to a user's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from bayes_damdp.keys import is_key
from bayes_damdp.model import Network
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors

FAR = 128
"""This many of its own widths from zero, float32 still tells 65,000 values apart in a reward range."""
MAX_COUNT = 2**31 - 1


def double_from(structure: Network, start: Priors | Posterior | None = None) -> int:
    """Return after how many episodes or steps 64 bits are needed: 0, or before the counts could overflow."""
    far = any(max(-low, high) > FAR * (high - low) for low, high in structure.reward_range.values())
    if far or jax.config.jax_enable_x64:
        return 0
    counted = int(start.statistics.count.sum()) if isinstance(start, Posterior) else 0
    return max(MAX_COUNT - counted, 0) // (len(structure.reward_class) + len(structure.transition_class))


def widened[State](state: State, like: State) -> State:
    """Return a state in the types of another. Call it in 64-bit mode."""

    def cast(leaf: Any, other: Any) -> Any:
        return leaf if is_key(leaf) else jax.numpy.asarray(leaf, jax.numpy.result_type(other))

    jax.clear_caches()  # the state's static parts were traced in 32 bits
    return jax.tree.map(cast, state, like)


@contextmanager
def kept_apart(needed: bool) -> Iterator[None]:
    """Make JAX forget what it has traced, before and after work in 64 bits within a 32-bit process."""
    forget = jax.clear_caches if needed and not jax.config.jax_enable_x64 else lambda: None
    forget()
    try:
        yield
    finally:
        forget()
