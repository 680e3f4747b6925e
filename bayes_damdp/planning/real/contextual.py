"""A policy for every context."""

from collections.abc import Mapping
from functools import lru_cache

from bayes_damdp.model import Tables
from bayes_damdp.model.display import Part, listed
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.compiled import AnyPolicy
from bayes_damdp.planning.policy import BasePolicy
from bayes_damdp.planning.solve import plan

REMEMBERED = 64


class ContextualPolicy(BasePolicy):
    """The best policy of a model in whichever context comes. It plans when it is asked."""

    def __init__(self, model: Tables, discount: float | None = None) -> None:
        self.model, self.discount = model, discount

    def __repr__(self) -> str:
        return f"ContextualPolicy(given {listed(list(self.model.structure.context))})"

    def _contents(self) -> list[Part]:
        return ["at(context) gives its policy in one context, and act(..., context=...) its actions."]

    @property
    def period(self) -> str:
        if self.discount not in (None, 1):
            return f"in all (at a discount of {self.discount})"
        return "an episode" if self.model.structure.unit == "episode" else "a step"

    def at(self, context: Mapping[Label, Label] | None) -> AnyPolicy:
        """Return the policy in one context: a number or a label for each context variable."""
        self.model.structure.context_vector(context)
        return _planned(self.model, self.discount, tuple((context or {}).items()))

    def act(
        self, time: int, *seen: Mapping[Label, Label], context: Mapping[Label, Label] | None = None
    ) -> dict[Label, Label]:
        """Return what the policy in that context does at a layer or step, given what was seen."""
        return self.at(context).act(time, *seen)


@lru_cache(maxsize=REMEMBERED)
def _planned(model: Tables, discount: float | None, context: tuple[tuple[Label, Label], ...]) -> AnyPolicy:
    return plan(model, discount=discount, context=dict(context)).policy
