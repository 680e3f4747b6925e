"""What a run needs of a problem, worked out once for all its trials."""

from abc import ABC, abstractmethod

import jax
import numpy as np

from bayes_damdp.environments.continuing import TrueFactoredMDP
from bayes_damdp.environments.episodic import TrueDAMDP
from bayes_damdp.environments.identity import code_of, settings_of
from bayes_damdp.environments.precision import double_from
from bayes_damdp.environments.real import TrueFunctions
from bayes_damdp.environments.true_model import TrueModel
from bayes_damdp.model import FactoredMDP, Network, Reachable, Tables
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Problem
from bayes_damdp.planning.problem import model_of


class Environment(ABC):
    """A problem as a run sees it.

    Attributes
    ----------
    problem
        What it was made from, which is all that a cluster's workers are sent.
    model
        The true tables, or None where they are unknown.
    changes
        After how many episodes or steps the truth changes.
    """

    changes: tuple[int, ...] = ()

    def __init__(self, problem: object, structure: Network, model: Tables | None) -> None:
        self.problem, self.structure, self.model = problem, structure, model
        self._restated: dict[Network, tuple[np.ndarray, Reachable]] = {}

    @property
    @abstractmethod
    def true_model(self) -> TrueModel | None:
        """What the compiled loop plays against, in JAX's present precision; None for a Python simulator."""

    @property
    @abstractmethod
    def optimum(self) -> float | None:
        """The value that regret is measured against, or None if there is none."""

    @property
    @abstractmethod
    def regret_kind(self) -> str:
        """What the regret measures, or ``"none"``."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash that tells a run's folder which problem this is."""

    def at(self, time: int) -> "Environment":
        """Return the one that is in force after so many episodes or steps."""
        return self

    def truth_on(self, structure: Network) -> tuple[np.ndarray, Reachable]:
        """Return the true model vector, or NaN, and what is reachable, on an agent's structure."""
        if structure not in self._restated:
            model = self.model
            if isinstance(model, FactoredMDP) and not structure.same_variables(self.structure):
                model = model.flat()
            truth = np.full(structure.layout.size, np.nan) if model is None else structure.restate(model)
            self._restated[structure] = truth, structure.reachable(None if np.isnan(truth).any() else truth)
        return self._restated[structure]


class TableEnvironment(Environment):
    """A problem with true tables. Planning can take seconds, so it waits until an agent has accepted it."""

    problem: Problem | FactoredMDP
    model: Tables

    def __init__(self, problem: Problem | FactoredMDP) -> None:
        model = problem if isinstance(problem, FactoredMDP) else model_of(problem)
        super().__init__(problem, model.structure, model)
        self._double = double_from(self.structure) == 0
        self._by_precision: dict[bool, tuple[TrueModel, float]] = {}

    @property
    def true_model(self) -> TrueModel:
        return self._planned(jax.config.jax_enable_x64)[0]

    @property
    def optimum(self) -> float:
        return self._planned(self._double)[1]

    @property
    def regret_kind(self) -> str:
        return self._planned(self._double)[0].regret_kind

    @property
    def fingerprint(self) -> str:
        return digest(
            self.model.vector, *code_of(self.problem), *settings_of(list(self.model.functions.values()))
        )

    def _planned(self, double: bool) -> tuple[TrueModel, float]:
        if double not in self._by_precision:
            problem = self.problem
            with jax.enable_x64(double):
                if self.structure.real:
                    made: tuple[TrueModel, float] = TrueFunctions.of(self.model)
                elif isinstance(problem, FactoredMDP):
                    made = TrueFactoredMDP.of(problem)
                else:
                    made = TrueDAMDP.of(problem)
            self._by_precision[double] = made
        return self._by_precision[double]
