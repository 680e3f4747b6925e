"""A factored policy that is a compiled function."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
from jax.tree_util import Partial

from bayes_damdp.keys import Time
from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.stationary import FactoredPolicy


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class ComputedPolicy(FactoredPolicy):
    """A rule for an agent's ``policy`` to return, which is computed in each state that the loop meets."""

    rule: Partial = field(repr=False)

    @classmethod
    def of(
        cls, structure: FactoredStructure, rule: Callable[..., jax.Array], *held: object
    ) -> "ComputedPolicy":
        """Return the policy that calls ``rule(*held, states, key)``.

        Parameters
        ----------
        structure
            The variables.
        rule
            A JAX function, the same object each time, from the states' positions to the actions'.
        held
            The pytrees that it reads.

        Returns
        -------
        ComputedPolicy
            It acts in one state at a time.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> def copy_the_state(states, key):
        ...     return states
        >>> policy = bd.agents.factored.ComputedPolicy.of(bd.problems.jao().structure, copy_the_state)
        """
        return cls(structure, None, Partial(rule, *held))

    def choose(self, step: Time, states: jax.Array, key: jax.Array | None = None) -> jax.Array:
        return self.rule(states, key)
