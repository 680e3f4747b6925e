"""Learning in the user's own loop."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

from bayes_damdp.agents import saved
from bayes_damdp.agents.approximation import approximation_of
from bayes_damdp.agents.factored import FactoredLearner
from bayes_damdp.agents.protocol import Agent, check_agent, posterior_in, with_planning
from bayes_damdp.agents.psgrl import PSGRL
from bayes_damdp.agents.refitting import after_pause, pause_times
from bayes_damdp.agents.screen import RewardScreen, Screen, bounded
from bayes_damdp.environments.precision import double_from, widened
from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.keys import agent_key, as_key, resume_key
from bayes_damdp.model import Episode, FactoredStructure, Structure, arrays
from bayes_damdp.model.episodes import completed
from bayes_damdp.model.labels import Label, declared
from bayes_damdp.model.nodes import Node
from bayes_damdp.planning import Policy, StochasticPolicy
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors


class Learner:
    """An agent that you step yourself, one layer at a time: `ask` for actions, then `tell` the rewards.

    A call that raises changes nothing. For a `FactoredStructure`, the result is a `FactoredLearner`.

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
    asked
        Whether that layer has been asked, so that `tell` is next.
    policy
        The policy for this episode. A contextual agent has none until the first `ask`.
    state
        The agent's state after the complete episodes.
    last_episode
        What was observed in the episode that `tell` last completed, or None.
    refuses_far_rewards
        Whether `tell` screens rewards as `fit` does. Those that true tables simulate need no screening.
    """

    policy: Policy
    layer: int
    asked: bool
    last_episode: Episode | None = None
    refuses_far_rewards = True
    _seen: Episode
    _context: np.ndarray | None

    def __new__(cls, structure: Any = None, *arguments: Any, **settings: Any) -> Any:
        if isinstance(structure, FactoredStructure):
            return FactoredLearner(structure, *arguments, **settings)
        return super().__new__(cls)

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
        self._start(structure, agent or PSGRL(priors), as_key(seed))
        with self._precision(0):
            self._begin(self._resumed(self.state, 0), 0)

    def __repr__(self) -> str:
        waiting = "tell" if self.asked else "ask"
        return f"Learner({self.episode:,} episodes complete, next: {waiting} layer {self.layer})"

    @property
    def nodes(self) -> tuple[Label, ...]:
        """The nodes of the layer that is to be asked or told next, but for those that have ended."""
        _, acting = self.structure.playing(self.layer, self._seen.states)
        return tuple(self.structure.wiring.nodes[at].name for at in acting)

    @property
    def posterior(self) -> Any:
        """The `Posterior` that the complete episodes give."""
        return posterior_in(self.agent, self.state)

    @property
    def approximation(self) -> str:
        """How the agent's inference or planning is approximate; empty if neither is."""
        return with_planning(approximation_of(self.agent, self.state), getattr(self, "policy", None))

    def ask(self, states: Mapping[Label, Any] | None = None, *, context: Any = None) -> dict[Label, Label]:
        """Return an action for each of `nodes`. Asking again before `tell` replaces what was given.

        A node in a terminal state gets no action, and `tell` needs no reward for it.

        Parameters
        ----------
        states
            Each node's state or, if it has bins, its reading. A node with one state may be left out.
        context
            With the first layer, for a contextual `Agent`: numbers known of the episode, such as the wind.
        """
        wiring, seen, given = self.structure.wiring, self._draft(), self._checked(context)
        if context is not None and self.layer != self._next_layer(0):
            raise InputError("the context can be given only when the first layer is asked")
        acting = wiring.layers[self.layer]
        seen.actions[acting] = 0
        for at, node, state in self._by_node(states, "state"):
            seen.states[at] = node.state_index(state)
            if node.bins is not None:
                seen.readings[at] = bounded(node.reading(state), f"the reading of node {node.name!r}")
        cells = seen.states * wiring.action_counts + seen.actions
        self._screen.states(acting, seen.states, cells)
        if context is not None and given is not None:
            self.policy, self._context = self._policy_in(given), given
        with self._precision(self.episode):
            seen.actions[acting] = self.policy.choose(self.layer, cells, self._generator())
        self._seen, self.asked = seen, True
        deciding = (at for at in acting if not wiring.nodes[at].stops[seen.states[at]])
        return {wiring.nodes[at].name: wiring.nodes[at].actions[seen.actions[at]] for at in deciding}

    def tell(
        self,
        rewards: Mapping[Label, float | None],
        actions: Mapping[Label, Label] | None = None,
        *,
        context: Any = None,
    ) -> None:
        """Record what `nodes` earned. After the last layer, learn and begin the next episode.

        Parameters
        ----------
        rewards
            Each node's reward; None or NaN where it is not known.
        actions
            The action taken, for any node that did not take the one advised.
        context
            With the last layer: the episode's context, if it turned out otherwise than `ask` was told.
        """
        if not self.asked:
            raise InputError(f"call ask with the states of layer {self.layer} before tell")
        seen, told = self._draft(), self._checked(context)
        for at, node, action in self._by_node(actions, "action", every=False):
            seen.actions[at] = node.action_index(seen.states[at], action)
        for at, node, reward in self._by_node(rewards, "reward"):
            paid = bounded(reward, f"the reward of node {node.name!r}")
            if node.stops[seen.states[at]]:
                node.check_payoff(seen.states[at], paid)
            else:
                seen.rewards[at] = paid
        acted = self.structure.wiring.layers[self.layer]
        if self.refuses_far_rewards:
            self._reward_screen.check(seen)
        self._screen.rewards(acted, seen.rewards)
        if endings := self.structure.endings:
            seen = seen._replace(states=endings.after(seen.states, acted))
        if (layer := self.structure.playing(self.layer + 1, seen.states)[0]) < len(self.structure.layers):
            if context is not None:
                raise InputError("the context can be corrected only when the last layer is told")
            self._seen, self.layer, self.asked = seen, layer, False
            return
        seen = completed(self.structure, seen)
        update: Any = self.agent.update
        with self._precision(episode := self.episode + 1):
            state = self.state
            if episode == self._double_from and not self._contextual:
                state = widened(state, self.agent.init(self.structure))
            state = update(state, seen, told) if self._contextual else _update(update, state, seen)
            self._screen.averages(state)
            self._begin(self._resumed(state, episode), episode)
        self.last_episode = seen

    def discard(self) -> None:
        """Forget the episode in progress, and start it again from the first layer."""
        count = len(self.structure.nodes)
        positions, numbers = np.zeros((2, count), np.int32), np.full((2, count), np.nan)
        self._seen, self.layer, self.asked = Episode(*positions, *numbers), self._next_layer(0), False
        self._context = None

    def continue_from(self, state: Any, episode: int, seed: int) -> None:
        """Begin the next episode from the agent's ``state`` after that many episodes with that seed."""
        self._key = as_key(seed)
        with self._precision(episode):
            self._begin(state, episode)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file from which `load` continues exactly, even in mid-episode."""
        progress = saved.Progress(self.episode, self.layer, self.asked, self._key, self._seen, self._context)
        saved.save(path, self.structure, self.agent, self._first, self.state, progress)

    @classmethod
    def load(cls, path: PathLike, *, agent: Any = None) -> Any:
        """Read a learner that `save` wrote.

        An agent or a prior that is not built in needs ``agent``, set up as it was. One without priors
        gets those in the file.
        """
        learner = cls.__new__(cls)
        with saved.opened(path) as stored:
            if isinstance(stored.structure, FactoredStructure):
                return FactoredLearner.restored(stored, agent)
            progress = stored.progress()
            learner._start(stored.structure, stored.agent(agent), progress.key, progress.episode)
            with learner._precision(progress.episode):
                learner._begin(stored.state(learner.agent, learner._first, learner._first), progress.episode)
        learner._seen, learner.layer, learner.asked = progress.seen, progress.layer, progress.asked
        if progress.context is not None:
            learner.policy, learner._context = learner._policy_in(progress.context), progress.context
        return learner

    def _start(self, structure: Structure, agent: Agent, key: jax.Array, episode: int = 0) -> None:
        check_agent(agent, "agent", contexts=True)
        if not isinstance(structure, Structure):
            raise InputError(
                f"expected a Structure, such as problem.structure, not {type(structure).__name__}"
            )
        self.structure, self.agent, self._key = structure, agent, key
        self._contextual, self._double_from = (
            getattr(agent, "contextual", False),
            double_from(structure, agent),
        )
        with self._precision(episode):
            self.state = self._first = agent.init(structure)
            self._screen = Screen(structure, agent, self.state)
            self._reward_screen = RewardScreen(structure, agent, self.state)

    def _precision(self, episode: int) -> AbstractContextManager[object]:
        return jax.enable_x64(episode >= self._double_from)

    def _generator(self) -> np.random.Generator | None:
        """Return what a stochastic policy draws this layer's actions with."""
        if not isinstance(self.policy, StochasticPolicy):
            return None
        return np.random.default_rng([*jax.random.key_data(self._key).tolist(), self.episode, self.layer])

    def _resumed(self, state: Any, episode: int) -> Any:
        """Return the state after any work on the host that is due at this point."""
        if episode not in pause_times(self.agent, state, episode):
            return state
        return after_pause(self.agent, state, episode, resume_key(self._key, episode))

    def _begin(self, state: Any, episode: int) -> None:
        if not self._contextual:
            self.policy = jax.device_get(_policy(self.agent.policy, state, self._key, episode))
        self.state, self.episode = state, episode
        self.discard()

    def _checked(self, context: Any) -> np.ndarray | None:
        """Return the context as numbers, or the episode's own if none is given."""
        if context is not None and not self._contextual:
            raise InputError(f"{type(self.agent).__name__} takes no context")
        if context is None and self._context is None and self._contextual:
            raise InputError(f"{type(self.agent).__name__} needs the episode's context: ask(context=...)")
        return self._context if context is None else arrays.numbers(context, "the context").ravel()

    def _policy_in(self, context: np.ndarray) -> Policy:
        agent: Any = self.agent
        return agent.policy(self.state, agent_key(self._key, self.episode), context)

    def _next_layer(self, start: int) -> int:
        layers = self.structure.layers
        return next((layer for layer in range(start, len(layers)) if layers[layer]), len(layers))

    def _draft(self) -> Episode:
        return Episode(*(part.copy() for part in self._seen))

    def _by_node(
        self, given: Mapping[Label, Any] | None, what: str, every: bool = True
    ) -> list[tuple[int, Node, Any]]:
        by_node = self.structure.by_node(given, what)
        index, playing = self.structure.wiring.index, dict.fromkeys(self.nodes)
        for node in by_node:
            if node.layer != self.layer:
                raise InputError(f"node {node.name!r} is in layer {node.layer}; layer {self.layer} is next")
            if node.name not in playing:
                raise InputError(f"node {node.name!r} follows a terminal state, so it has no {what}")
        for node in map(self.structure.nodes.__getitem__, playing if every else ()):
            if node in by_node:
                continue
            state = self._seen.states[index[node.name]]
            if not (len(declared(node.states)) == 1 if what == "state" else node.stops[state]):
                hint = ": give None if it is not known" if what == "reward" else ""
                raise InputError(f"the {what} of node {node.name!r} is missing{hint}")
        return [(index[node.name], node, value) for node, value in by_node.items()]


@jax.jit(static_argnums=0)
def _policy(policy: Callable[..., Policy], state: Any, key: jax.Array, episode: int) -> Policy:
    return policy(state, agent_key(key, episode))


@jax.jit(static_argnums=0)
def _update(update: Callable[..., Any], state: Any, seen: Episode) -> Any:
    return update(state, seen)
