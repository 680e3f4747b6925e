"""What planning needs of problems and posteriors, which it does not import."""

from typing import Protocol, runtime_checkable

from bayes_damdp.errors import InputError
from bayes_damdp.keys import Seed
from bayes_damdp.model import DAMDP, Array, FactoredMDP, Network


@runtime_checkable
class Problem(Protocol):
    """Anything with a true model. It may also have a ``simulator``, which `run` then plays against."""

    @property
    def model(self) -> DAMDP: ...


@runtime_checkable
class Uncertain(Protocol):
    """Anything that draws models, such as a posterior."""

    @property
    def structure(self) -> Network: ...

    def draw_vectors(self, draws: int, seed: Seed) -> Array:
        """Return model vectors on ``structure``, one per row."""


def model_of(problem: object) -> DAMDP:
    """Return a problem's true model."""
    if isinstance(problem, FactoredMDP):
        raise InputError("this needs a problem on a graph, with episodes, and a factored MDP has none")
    if not (isinstance(problem, Problem) and isinstance(problem.model, DAMDP)):
        hint = "; for a posterior, pass posterior.mean() or posterior.sample(key)"
        raise InputError(
            f"expected a DAMDP or one of bd.problems, not {type(problem).__name__}"
            + (hint if isinstance(problem, Uncertain) else "")
        )
    return problem.model


def tables_of(problem: object) -> DAMDP | FactoredMDP:
    """Return a problem's true model, of either kind."""
    return problem if isinstance(problem, FactoredMDP) else model_of(problem)


def no_discount(discount: float | None) -> None:
    """Refuse a discount on a graph."""
    if discount is not None and discount != 1:
        raise InputError("only a factored MDP takes a discount: on a graph, scale the later nodes' rewards")
