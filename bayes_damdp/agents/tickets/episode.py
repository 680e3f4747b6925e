"""One episode on a graph, asked and told a layer at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, cast

import jax
import numpy as np

from bayes_damdp.agents.learning import Learning, Progress
from bayes_damdp.agents.tickets.ticket import Ticket, readings_of
from bayes_damdp.agents.validation import known_number, read_state
from bayes_damdp.errors import InputError
from bayes_damdp.keys import to_numpy
from bayes_damdp.model import Episode, Structure
from bayes_damdp.model.graph.episodes import completed
from bayes_damdp.model.graph.nodes import Node
from bayes_damdp.model.labels import Label
from bayes_damdp.model.network import GivenContext
from bayes_damdp.planning import Policy, StochasticPolicy
from bayes_damdp.planning.real.acting import labelled


class OpenEpisode(NamedTuple):
    """An episode so far: which ``draw`` its policy is (-1 before it has one), and the ``layer`` to act."""

    draw: int
    policy: Policy | None
    seen: Episode
    layer: int
    asked: bool


class EpisodeTicket(Ticket):
    """An episode whose policy is drawn when it is first asked, and which is learned from when complete."""

    state: OpenEpisode

    def __init__(self, learning: Learning, name: Label) -> None:
        super().__init__(learning, name)
        self._structure = cast(Structure, learning.structure)
        self.state = self._unplayed(-1, None)

    @property
    def next_call(self) -> str:
        return f"{super().next_call} layer {self.layer}"

    @property
    def layer(self) -> int:
        """The layer that is to be asked or told next."""
        return int(self.state.layer)

    @property
    def nodes(self) -> tuple[Label, ...]:
        """The nodes of that layer, but for those that have ended."""
        return () if self.done else tuple(node.name for node in self._acting().values())

    @property
    def policy(self) -> Policy | None:
        if not self._lacks_context(self.state.seen):
            self._learning.progress, self.state = self._with_policy(self.state)
        return self.state.policy

    def ask(
        self, states: Mapping[Label, Any] | None = None, *, context: GivenContext | None = None
    ) -> dict[Label, Label]:
        state, acting = self._draft(), self._acting()
        if context is not None:
            if not self._at_first_layer:
                raise InputError("the context can be given only when the first layer is asked")
            state = state._replace(policy=None)
            self._note(state.seen, context)
        elif self._lacks_context(state.seen):
            raise InputError("the episode's context is missing: give it with ask(states, context=...)")
        self._note_states(seen := state.seen, self._by_node(states, "state"))
        self._learning.validator.check(seen)
        blanks = np.flatnonzero(seen.states[: max(acting) + 1] < 0)
        taken_for = self._learning.assumed(seen, blanks, self._context(seen))
        progress, state = self._with_policy(state)
        with self._learning.precision(progress.time):
            numbers = self._note_actions(state, taken_for)
        self._learning.progress, self.state = progress, state._replace(asked=True)
        live = [at for at, node in acting.items() if not node.stops[taken_for.states[at]]]
        return labelled([acting[at].action for at in live], seen.actions[live], numbers[live])

    def tell(
        self,
        rewards: Mapping[Label, float | None],
        actions: Mapping[Label, Label] | None = None,
        *,
        context: GivenContext | None = None,
    ) -> None:
        state, structure, learning = self._draft(), self._structure, self._learning
        if not self.asked:
            raise InputError(f"call ask with the states of layer {self.layer} before tell")
        seen, taken, paid = state.seen, self._by_node(actions, "action"), self._by_node(rewards, "reward")
        for at, node in self._acting().items():
            reward = known_number(paid.get(node), f"the reward of node {node.name!r}")
            position = max(seen.states[at], 0)  # one that may be blank allows the same in every state
            if node in taken:
                seen.actions[at] = node.action_index(position, taken[node])
                if node.action.interval:
                    readings_of(seen)[structure.columns.actions][at] = node.action.number(taken[node])
            if node.stops[position]:
                node.check_payoff(position, reward)
            elif node in paid:
                seen.rewards[at] = reward
            else:
                raise InputError(f"the reward of node {node.name!r} is missing: give None if it is not known")
        learning.validator.check(seen)
        if structure.endings:
            seen = seen._replace(
                states=structure.endings.after(seen.states, structure.wiring.layers[self.layer])
            )
        if (layer := structure.playing(self.layer + 1, seen.states)[0]) < len(structure.layers):
            if context is not None:
                raise InputError("the context can be corrected only when the last layer is told")
            self.state = state._replace(seen=seen, layer=layer, asked=False)
            return
        if context is not None:
            self._note(seen, context)
        learning.check_averages(learning.progress, seen := completed(structure, seen))
        progress = learning.recorded(learning.progress, seen)
        if seen.states.min() < 0:
            progress = progress.keeping(seen, state.draw, progress.time - 1)
        learning.progress, learning.last = learning.resumed(progress), seen
        self.close()

    def discard(self) -> None:
        policy = None if self._structure.context_variables else self.state.policy
        self.state = self._unplayed(self.state.draw, policy)

    def take_over(self, other: Self) -> None:
        if other.asked or not other._at_first_layer:
            self.state = other.state._replace(policy=None, seen=self._relabelled(other.state.seen, other))

    @property
    def _at_first_layer(self) -> bool:
        return not any(self._structure.layers[: self.layer])

    def _note_states(self, seen: Episode, given: Mapping[Node, Label]) -> None:
        """Write this layer's states into an episode, in place of any that it was asked with before."""
        for at, node in self._acting().items():
            if node not in given and len(node.declared) > 1:
                raise InputError(f"the state of node {node.name!r} is missing")
            seen.actions[at] = -1
            if node.action.interval:
                readings_of(seen)[self._structure.columns.actions][at] = np.nan
            decisive = node.stops[: len(node.declared)].any() or not node.legal[: len(node.declared)].all()
            read = read_state(node.state, given[node], bool(decisive)) if node in given else (0, np.nan)
            seen.states[at], readings_of(seen)[at] = read

    def _note_actions(self, state: OpenEpisode, taken_for: Episode) -> np.ndarray:
        """Write the policy's actions for this layer into the episode; return every real action's number."""
        policy, seen, wiring = cast(Policy, state.policy), state.seen, self._structure.wiring
        layer, random = wiring.layers[self.layer], self._generator(state)
        if self._structure.points:
            numbers = readings_of(seen)[self._structure.columns.actions]
            seen.actions[layer], numbers[layer] = policy.interpolate(self.layer, taken_for, random)
            return numbers
        cells = taken_for.states.clip(0) * wiring.action_counts + seen.actions.clip(0)
        seen.actions[layer] = policy.choose(self.layer, cells, random)
        return np.full(len(cells), np.nan)

    def _unplayed(self, draw: int, policy: Policy | None) -> OpenEpisode:
        count = len(self._structure.nodes)
        readings = np.full(self._structure.columns.width if self._structure.real else count, np.nan)
        states, actions = np.full((2, count), -1, np.int32)
        seen = Episode(states, actions, np.full(count, np.nan), readings)
        return OpenEpisode(draw, policy, seen, self._structure.playing(0, seen.states)[0], False)

    def _draft(self) -> OpenEpisode:
        self._check_open()
        return self.state._replace(seen=jax.tree.map(np.copy, self.state.seen))

    def _with_policy(self, state: OpenEpisode) -> tuple[Progress, OpenEpisode]:
        learning, progress = self._learning, self._learning.progress
        if state.draw < 0:
            progress, state = progress._replace(drawn=progress.drawn + 1), state._replace(draw=progress.drawn)
        if state.policy is None:
            context = self._context(state.seen)
            progress, policy = learning.ready(progress, learning.key, int(state.draw), context)
            state = state._replace(policy=jax.device_get(policy))
        return progress, state

    def _generator(self, state: OpenEpisode) -> np.random.Generator | None:
        """Return what a stochastic policy draws this layer's actions with."""
        if not isinstance(state.policy, StochasticPolicy):
            return None
        return np.random.default_rng([*to_numpy(self._learning.key).tolist(), state.draw, self.layer])

    def _lacks_context(self, seen: Episode) -> bool:
        return bool(np.isnan(self._context(seen)).any())

    def _acting(self) -> dict[int, Node]:
        """Return the nodes to be asked or told, by position."""
        _, acting = self._structure.playing(self.layer, self.state.seen.states)
        return {at: self._structure.wiring.nodes[at] for at in acting}

    def _by_node[Value](self, given: Mapping[Label, Value] | None, what: str) -> dict[Node, Value]:
        by_node = self._structure.by_node(given, what)
        for node in by_node.keys() - self._acting().values():
            if node.layer != self.layer:
                raise InputError(f"node {node.name!r} is in layer {node.layer}; layer {self.layer} is next")
            raise InputError(f"node {node.name!r} follows a terminal state, so it has no {what}")
        return by_node
