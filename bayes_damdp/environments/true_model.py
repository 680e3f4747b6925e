"""The truth that the compiled loop plays against."""

from typing import Any, Protocol

import jax

from bayes_damdp.keys import Time
from bayes_damdp.model import Episode, Steps


class TrueModel(Protocol):
    """A problem's tables and what regret is measured against, as a pytree that the agent never sees."""

    @property
    def start(self) -> jax.Array | None:
        """The states that a trial starts in, where they carry over from one policy to the next."""

    @property
    def blank(self) -> Episode | Steps:
        """One episode or step, of the shapes and types that `play` gives."""

    @property
    def regret_kind(self) -> str:
        """What its regret measures."""

    def play(
        self, policy: Any, states: Any, key: jax.Array, time: Time, count: Time
    ) -> tuple[Episode | Steps, jax.Array, jax.Array | None]:
        """Follow a policy for ``count`` episodes or steps from ``time``, with the seed's noise.

        Return what was observed and the regret, in the first ``count`` of their rows, and the states reached.
        """
