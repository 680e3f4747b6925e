"""A user's function from a factored MDP's states to its actions, called and checked."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import starmap
from operator import getitem
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import FactoredStructure
from bayes_damdp.model.labels import Label, by_name
from bayes_damdp.planning.chance import Choice, as_row

type Choose = Callable[[dict[Label, Label]], Mapping[Label, Choice]]


class Rule(NamedTuple):
    """A function as `FactoredPolicy.from_function` takes it."""

    structure: FactoredStructure
    choose: Choose

    def choices(self, labels: tuple[Label, ...]) -> dict[Label, Choice]:
        """Return what the rule gives each action variable, in their order."""
        states = dict(zip(self.structure.states, labels, strict=True))
        return by_name(self.choose(states), self.structure.actions, "action variable", "the actions")

    def row(self, named: tuple[Label, Choice]) -> np.ndarray:
        """Return the probability of each of a variable's labels."""
        (name, choice), index = named, partial(self.structure.index, named[0])
        return as_row(choice, index, len(self.structure.actions[name]), f"variable {name!r}")

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the checked actions for each row of ``states``."""

        def position(name: Label, choice: Choice) -> int:
            if isinstance(choice, Mapping):
                return int(rng.multinomial(1, self.row((name, choice))).argmax())
            return self.structure.index(name, choice)

        spaces = self.structure.states.values()
        chosen = (self.choices(tuple(map(getitem, spaces, row))) for row in states.tolist())
        actions = np.array([list(starmap(position, own.items())) for own in chosen], np.int32)
        self.structure.check_actions(states, actions)
        return actions
