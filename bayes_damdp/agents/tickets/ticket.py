"""What an open episode and an open trajectory have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, cast

import numpy as np

from bayes_damdp.agents.learning import Learning, Progress
from bayes_damdp.agents.protocol import AnyPolicy
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Steps
from bayes_damdp.model.labels import Label
from bayes_damdp.model.network import GivenContext
from bayes_damdp.posterior.growth import relabelled


class Ticket(ABC):
    """An open episode on a graph, or one system's trajectory in a factored MDP. See `Learner.start`.

    Attributes
    ----------
    name
        Its key in `Learner.tickets`.
    done
        Whether it is complete or closed.
    state
        All that is stored of it.
    """

    state: Any

    def __init__(self, learning: Learning, name: Label = None) -> None:
        self._learning, self.name, self.done = learning, name, False

    def __repr__(self) -> str:
        return f"Ticket({'done' if self.done else f'next: {self.next_call}'})"

    @property
    def asked(self) -> bool:
        """Whether `tell` is next."""
        return bool(self.state.asked)

    @property
    def next_call(self) -> str:
        """What it waits for, in words."""
        return "tell" if self.asked else "ask"

    @property
    def pending(self) -> bool:
        """Whether it holds a step that was told, and that the agent has yet to see."""
        return False

    @property
    @abstractmethod
    def policy(self) -> AnyPolicy | None:
        """The policy that it follows. It may be None before the first `ask`."""

    @abstractmethod
    def ask(
        self, states: Mapping[Label, Any] | None = None, *, context: GivenContext | None = None
    ) -> dict[Label, Label]:
        """Return the actions to take, as `Learner.ask` does."""

    @abstractmethod
    def tell(
        self,
        rewards: Mapping[Label, float | None],
        actions: Mapping[Label, Label] | None = None,
        *,
        context: GivenContext | None = None,
    ) -> None:
        """Record what they earned, as `Learner.tell` does."""

    @abstractmethod
    def discard(self) -> None:
        """Start the episode again or, on a trajectory, note that the next states follow a gap."""

    @abstractmethod
    def take_over(self, other: Self) -> None:
        """Go on from a ticket on a structure that has fewer labels. It draws a new policy."""

    def continuing(self) -> Self:
        """Take over where the learner's one trajectory was left by `arrive`."""
        return self

    def arrive(self, states: Mapping[Label, Any]) -> None:  # noqa: B027
        """Hand a pending step to the agent with the states that it led to, without asking for actions."""

    def settled(self, progress: Progress) -> Progress:
        """Return the progress that includes the rewards of a pending step."""
        return progress

    def close(self) -> None:
        """End it. A trajectory's steps stay learned; nothing is learned from an unfinished episode."""
        if not self.done:
            if self.pending:
                self._learning.progress = self._learning.resumed(self.settled(self._learning.progress))
            self._learning.tickets.pop(self.name, None)
            self.done = True

    def _relabelled[Seen: (Episode, Steps)](self, record: Seen, other: "Ticket") -> Seen:
        """Return another ticket's record on this one's structure."""
        old, new = other._learning.structure, self._learning.structure
        if old.context != new.context or (moved := relabelled(record, old, new)) is None:
            raise InputError(
                "what is under way carries only to a structure that adds states or actions and changes "
                "nothing else: finish or close it first"
            )
        return cast(Seen, moved)

    def _context(self, record: Episode | Steps) -> np.ndarray:
        """Return the context in a record: empty if the structure has none, and NaN until it is given."""
        structure = self._learning.structure
        return readings_of(record)[structure.columns.context] if structure.context_variables else np.zeros(0)

    def _note(self, record: Episode | Steps, context: GivenContext | None) -> None:
        """Check a context, and write it into a record."""
        self._context(record)[:] = self._learning.structure.context_vector(context)

    def _check_open(self) -> None:
        if self.done:
            raise InputError("this ticket is done: start another")


def readings_of(record: Episode | Steps) -> np.ndarray:
    """Return the array of real numbers, to read or fill in, of a record whose structure has any."""
    return cast(np.ndarray, record.readings)
