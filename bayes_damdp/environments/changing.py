"""Problems whose tables change while they are learned."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from bayes_damdp.environments.environment import Environment, TableEnvironment
from bayes_damdp.environments.true_model import TrueModel
from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredMDP, arrays
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Problem


class Changing:
    """A problem that drifts: each of several takes over in turn, and agents are not told when.

    `run` measures each episode's or step's regret against the best policy of the problem then in force, and
    gives the first one's ``optimal_value``. A gradual drift is many problems that differ little.

    Parameters
    ----------
    problems
        Problems with true tables, all on one structure.
    starts
        After how many episodes or steps each takes over: 0, and then increasing.

    Examples
    --------
    >>> before = bd.problems.named("chain").model
    >>> after = bd.problems.from_prior(before.structure, bd.Priors(), 0)
    >>> bd.problems.Changing([before, after], starts=[0, 100])
    Changing(2 problems, the last after 100 episodes)
    """

    def __init__(self, problems: Sequence[Problem | FactoredMDP], starts: Sequence[int]) -> None:
        self.problems, self.starts = tuple(problems), tuple(arrays.whole(one, "a start") for one in starts)
        if len(self.problems) != len(self.starts):
            raise InputError(f"there are {len(self.problems)} problems but {len(self.starts)} starts")
        if self.starts[:1] != (0,) or any(later <= earlier for earlier, later in pairwise(self.starts)):
            raise InputError("the starts must begin at 0 and increase")
        self.structure, *others = (TableEnvironment(problem).structure for problem in self.problems)
        for number, other in enumerate(others, 1):
            if other != self.structure:
                raise InputError(
                    f"problem {number} has another structure than problem 0: only tables may change"
                )

    def __repr__(self) -> str:
        last = f"{self.starts[-1]:,} {self.structure.unit}s"
        return f"Changing({len(self.starts):,} problems, the last after {last})"


class ChangingEnvironment(Environment):
    """A `Changing` problem, which has no one true model."""

    def __init__(self, problem: Changing) -> None:
        super().__init__(problem, problem.structure, None)
        self.changes, self._pieces = problem.starts[1:], list(map(TableEnvironment, problem.problems))

    def at(self, time: int) -> Environment:
        return self._pieces[bisect_right(self.changes, time)]

    @property
    def true_model(self) -> TrueModel:
        return self._pieces[0].true_model

    @property
    def optimum(self) -> float:
        return self._pieces[0].optimum

    @property
    def regret_kind(self) -> str:
        return self._pieces[0].regret_kind

    @property
    def fingerprint(self) -> str:
        return digest(self.changes, *(piece.fingerprint for piece in self._pieces))
