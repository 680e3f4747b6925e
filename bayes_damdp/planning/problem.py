"""What planning needs of problems and posteriors, which it does not import."""

from typing import Any, Protocol, runtime_checkable

from bayes_damdp.errors import InputError
from bayes_damdp.model import DAMDP, FactoredMDP
from bayes_damdp.model.kinds import AnyStructure


@runtime_checkable
class Problem(Protocol):
    """Anything with a true model. It may also have a ``simulator``, which `run` then plays against."""

    @property
    def model(self) -> DAMDP: ...


@runtime_checkable
class Uncertain(Protocol):
    """Anything that draws models, such as a posterior."""

    @property
    def structure(self) -> AnyStructure: ...

    def draw_vectors(self, draws: int, seed: Any) -> Any:
        """Return model vectors on ``structure``, one per row."""


def model_of(problem: Problem) -> DAMDP:
    """Return a problem's true model."""
    if isinstance(problem, FactoredMDP):
        raise InputError("this needs a problem on a graph, with episodes, and a factored MDP has none")
    if not isinstance(getattr(problem, "model", None), DAMDP):
        hint = "; for a posterior, pass posterior.mean() or posterior.sample(key)"
        raise InputError(
            f"expected a DAMDP or one of bd.problems, not {type(problem).__name__}"
            + (hint if isinstance(problem, Uncertain) else "")
        )
    return problem.model
