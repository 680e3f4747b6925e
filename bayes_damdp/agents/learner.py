"""Learning in the user's own loop."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from bayes_damdp.agents.protocol import Agent, check_agent, posterior_in
from bayes_damdp.agents.psgrl import PSGRL
from bayes_damdp.errors import InputError
from bayes_damdp.planning import Policy
from bayes_damdp.planning.keys import agent_key, as_key
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors
from bayes_damdp.structure import Episode, Structure, arrays
from bayes_damdp.structure.labels import Label


class Learner:
    """An agent that you step yourself, one layer at a time: `ask` for actions, then `tell` the rewards.

    Parameters
    ----------
    structure
        The graph and its classes.
    priors
        Priors, or a posterior to continue from. None means the default priors.
    seed
        With the same seed and observations, it acts as the agent does in `run`.
    agent
        Another agent than ``PSGRL(priors)``.

    Attributes
    ----------
    episode
        How many episodes are complete.
    layer
        The layer that is to be asked or told next.
    policy
        The policy for this episode.
    """

    layer: int
    _seen: Episode
    _asked: bool

    def __init__(
        self,
        structure: Structure,
        priors: Priors | Posterior | None = None,
        seed: int = 0,
        *,
        agent: Agent | None = None,
    ) -> None:
        if agent is not None and priors is not None:
            raise InputError("give the priors to the agent, as in Learner(structure, agent=bd.PSGRL(priors))")
        self.structure, self.agent, self.episode = structure, agent or PSGRL(priors), 0
        check_agent(self.agent, "agent")
        self._key, self._state = as_key(seed), self.agent.init(structure)
        self._begin(_first_policy(self.agent.policy, self._state, self._key))

    @property
    def nodes(self) -> tuple[Label, ...]:
        """The nodes of the layer that is to be asked or told next."""
        return self.structure.layers[self.layer]

    @property
    def posterior(self) -> Posterior:
        """What has been learned from the complete episodes."""
        return posterior_in(self.agent, self._state)

    def ask(self, states: Mapping[Label, Any]) -> dict[Label, Label]:
        """Return an action for each of `nodes`, given each one's state."""
        wiring = self.structure.wiring
        acting = wiring.layers[self.layer]
        given = zip(acting, self._in_order(states, "state"), strict=True)
        self._seen.states[acting] = [wiring.nodes[at].state_index(state) for at, state in given]
        self._seen.actions[acting] = 0
        chosen = self.policy.choose(self.layer, self._seen.states * wiring.action_counts + self._seen.actions)
        self._seen.actions[acting], self._asked = chosen, True
        return {
            wiring.nodes[at].name: wiring.nodes[at].actions[a] for at, a in zip(acting, chosen, strict=True)
        }

    def tell(self, rewards: Mapping[Label, float]) -> None:
        """Record the reward of each of `nodes`. After the last layer, learn and begin the next episode."""
        if not self._asked:
            raise InputError(f"call ask with the states of layer {self.layer} before tell")
        given = zip(self.nodes, self._in_order(rewards, "reward"), strict=True)
        paid = [arrays.numbers(reward, f"the reward of node {name!r}", ()) for name, reward in given]
        self._seen.rewards[self.structure.wiring.layers[self.layer]] = paid
        if self.layer + 1 < len(self.structure.layers):
            self.layer, self._asked = self.layer + 1, False
            return
        functions = self.agent.policy, self.agent.update
        self._state, policy = _advance(*functions, self._state, self._seen, self._key, self.episode + 1)
        self.episode += 1
        self._begin(policy)

    def _begin(self, policy: Policy) -> None:
        count = len(self.structure.nodes)
        self.policy, self.layer, self._asked = jax.device_get(policy), 0, False
        self._seen = Episode(np.zeros(count, np.int32), np.zeros(count, np.int32), np.zeros(count))

    def _in_order(self, given: Mapping[Label, Any], what: str) -> list[Any]:
        if not isinstance(given, Mapping):
            raise InputError(f"expected a mapping from node to {what}, not {type(given).__name__}")
        by_name = {self.structure.node(name).name: value for name, value in given.items()}
        for name in by_name.keys() - set(self.nodes):
            raise InputError(
                f"node {name!r} is in layer {self.structure.nodes[name].layer}; layer {self.layer} is next"
            )
        for name in set(self.nodes) - by_name.keys():
            raise InputError(f"the {what} of node {name!r} is missing")
        return [by_name[name] for name in self.nodes]


@jax.jit(static_argnums=0)
def _first_policy(policy: Callable[..., Policy], state: Any, key: jax.Array) -> Policy:
    return policy(state, agent_key(key, 0))


@jax.jit(static_argnums=(0, 1))
def _advance(
    policy: Callable[..., Policy],
    update: Callable[..., Any],
    state: Any,
    seen: Episode,
    key: jax.Array,
    episode: int,
) -> tuple[Any, Policy]:
    state = update(state, seen)
    return state, policy(state, agent_key(key, episode))
