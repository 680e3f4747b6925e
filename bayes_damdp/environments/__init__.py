"""What agents play against: true tables, Python simulators and Gymnasium."""

from typing import Any

from bayes_damdp.environments.changing import Changing, ChangingEnvironment
from bayes_damdp.environments.environment import Environment, TableEnvironment
from bayes_damdp.environments.simulator import Simulator
from bayes_damdp.environments.stepped import SimulatorEnvironment


def environment_of(problem: Any) -> Environment:
    """Return the environment of a problem with true tables, or of a simulator."""
    if isinstance(problem, Changing):
        return ChangingEnvironment(problem)
    return SimulatorEnvironment(problem) if isinstance(problem, Simulator) else TableEnvironment(problem)
