"""Learning in the user's own loop."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from bayes_damdp.agents import saved
from bayes_damdp.agents.blanks import inferring
from bayes_damdp.agents.host import approximation_of, posterior_in
from bayes_damdp.agents.learning import Learning, Progress
from bayes_damdp.agents.protocol import Agent, AnyPolicy, ReportingAgent, State
from bayes_damdp.agents.psgrl import PSGRL
from bayes_damdp.agents.tickets import EpisodeTicket, Ticket, open_ticket
from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.keys import Seed, as_key
from bayes_damdp.model import Episode, Network, Steps
from bayes_damdp.model.labels import Label
from bayes_damdp.model.network import GivenContext
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Priors


class Learner:
    """An agent that you step yourself: `ask` for actions, then `tell` the rewards.

    On a graph each such pair is one layer of an episode. In a factored MDP it is one step. To have several
    episodes or systems going at once, `start` a ticket for each. A call that raises changes nothing.

    Parameters
    ----------
    structure
        A `Structure` or a `FactoredStructure`.
    priors
        Priors, or a posterior to continue from. None means the default priors.
    seed
        With the same seed and observations, it acts as the agent does in `run`.
    agent
        Another agent than ``PSGRL(priors)``.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> learner = bd.Learner(bd.problems.river_swim(states=2, horizon=1).structure, agent=bd.Random())
    >>> actions = learner.ask({0: 1})
    >>> learner.tell({0: 0.5})
    >>> learner
    Learner(1 episodes complete, next: ask layer 0)
    """

    def __init__(
        self,
        structure: Network,
        priors: Priors | Posterior | None = None,
        seed: Seed = 0,
        *,
        agent: Agent | None = None,
    ) -> None:
        if agent is not None and priors is not None:
            raise InputError("give the priors to the agent, as in Learner(structure, agent=bd.PSGRL(priors))")
        self._learning = learning = Learning(structure, agent or PSGRL(priors), as_key(seed))
        learning.progress = learning.resumed(learning.progress)
        self._own = open_ticket(learning)

    def __repr__(self) -> str:
        others = f", {len(self.tickets):,} tickets open" if self.tickets else ""
        return (
            f"Learner({self.episode:,} {self.structure.unit}s complete, next: {self._own.next_call}{others})"
        )

    @property
    def structure(self) -> Network:
        """The structure that it was given."""
        return self._learning.structure

    @property
    def agent(self) -> Agent:
        """The agent that chooses its policies."""
        return self._learning.agent

    @property
    def episode(self) -> int:
        """How many episodes, or steps of a factored MDP, have been told in full, over all tickets."""
        return self._learning.progress.time + len(self._pending())

    step = episode

    @property
    def tickets(self) -> dict[Label, Ticket]:
        """The tickets from `start` that are still open, by name."""
        return dict(self._learning.tickets)

    @property
    def asked(self) -> bool:
        """Whether `tell` is next."""
        return self._own.asked

    @property
    def layer(self) -> int:
        """On a graph, the layer that is to be asked or told next."""
        return self._own_episode().layer

    @property
    def nodes(self) -> tuple[Label, ...]:
        """On a graph, the nodes of that layer, but for those that have ended."""
        return self._own_episode().nodes

    @property
    def policy(self) -> AnyPolicy | None:
        """The policy that `ask` follows. It may be None before the first `ask`."""
        return self._own.policy

    @property
    def last_episode(self) -> Episode | Steps | None:
        """On a graph, what was observed in the episode that was last completed, or None."""
        return self._learning.last

    @property
    def state(self) -> State:
        """The agent's state after the complete episodes, or after every step that was told."""
        return self._settled().schedule.agent

    @property
    def posterior(self) -> Posterior:
        """What those have taught. It infers the states that were blank, which the agent does not."""
        agent, progress = self.agent, self._settled()
        if isinstance(agent, ReportingAgent):
            return agent.posterior(progress.schedule.agent)
        return inferring(posterior_in(agent, progress.schedule.agent), progress.incomplete)

    @property
    def approximation(self) -> str:
        """How the agent's inference or planning is approximate; empty if neither is."""
        return approximation_of(self.agent, self.structure, self._learning.first.agent)

    def start(self, name: Label | None = None) -> Ticket:
        """Open one more episode or, in a factored MDP, the trajectory of one more system.

        Any number may be open at once, and be told in any order. Each gets its own draw from the posterior.

        Parameters
        ----------
        name
            What to find it by in `tickets`, also after `load`. By default, a free number.

        Returns
        -------
        Ticket
            It has `ask`, `tell` and `discard` as the learner does. ``close()`` ends it early.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> learner = bd.Learner(bd.problems.river_swim(states=2, horizon=1).structure, agent=bd.Random())
        >>> advice = {name: learner.start(name).ask({0: 0}) for name in ("north", "south")}
        >>> learner.tickets["south"].tell({0: 1.0})
        >>> learner.tickets
        {'north': Ticket(next: tell layer 0)}
        """
        learning = self._learning
        if name is None:
            name = next(
                n for n in count(learning.progress.drawn + len(learning.tickets)) if n not in learning.tickets
            )
        if name in learning.tickets:
            raise InputError(f"ticket {name!r} is still open: find it in learner.tickets, or close it")
        return open_ticket(learning, name)

    def ask(
        self, states: Mapping[Label, Any] | None = None, *, context: GivenContext | None = None
    ) -> dict[Label, Label]:
        """Return the actions to take. Asking again before `tell` replaces what was given.

        Parameters
        ----------
        states
            The state of each of `nodes`, or of each state variable; a number where there are bins or an
            `Interval`. A node with one state may be left out. For one that is not known, give None: the
            agent then acts as if it were the likeliest, and learns only from what does not read it.
        context
            With a graph's first layer, or with each step: a number or a label for each context variable,
            in a mapping or a named tuple.

        Returns
        -------
        dict
            A label or a number by node or action variable. A node in a terminal state gets none.
        """
        return self._own.ask(states, context=context)

    def tell(
        self,
        rewards: Mapping[Label, float | None],
        actions: Mapping[Label, Label] | None = None,
        *,
        context: GivenContext | None = None,
    ) -> None:
        """Record what the actions earned. After a graph's last layer, learn and begin the next episode.

        Parameters
        ----------
        rewards
            The reward of each of `nodes` or each reward term; None or NaN where it is not known. A node in
            a terminal state needs none.
        actions
            The action taken, wherever it was not the one advised.
        context
            With the last layer: the episode's context, if it turned out otherwise than `ask` was told.
        """
        self._own.tell(rewards, actions, context=context)
        if self._own.done:
            self._own = open_ticket(self._learning)

    def discard(self) -> None:
        """Start the episode again or, in a factored MDP, note that the next states follow a gap."""
        self._own.discard()

    def on(self, structure: Network) -> "Learner":
        """Return a learner that goes on with more states or actions. This one is left as it is.

        Parameters
        ----------
        structure
            The larger structure. If nothing is under way, it may be any that `Posterior.on` takes.

        Returns
        -------
        Learner
            It has what was learned and the open episodes and tickets, and counts its episodes from 0.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> small, large = (bd.problems.river_swim(states=n, horizon=1).structure for n in (2, 3))
        >>> learner = bd.Learner(small)
        >>> ticket = learner.start("north")
        >>> learner.on(large).tickets
        {'north': Ticket(next: ask layer 0)}
        """
        agent, old = self.agent, self._learning
        if not isinstance(agent, PSGRL) or agent.structure is not None:
            raise InputError(
                "only a learner whose agent is PSGRL or its kin, on its own structure, carries over"
            )
        # A pending step is left to its ticket, which will know what followed it.
        known = inferring(
            posterior_in(agent, old.caught_up(old.progress).schedule.agent), old.progress.incomplete
        )
        learner = Learner(structure, seed=old.key, agent=replace(agent, priors=known))
        learner._learning.progress = learner._learning.progress._replace(drawn=old.progress.drawn)
        learner._own.take_over(self._own)
        for name, ticket in old.tickets.items():
            learner.start(name).take_over(ticket)
        return learner

    def save(self, path: PathLike) -> None:
        """Write a netCDF file from which `load` continues exactly, open episodes and tickets included."""
        saved.save(path, self._learning, self._own)

    @classmethod
    def load(cls, path: PathLike, *, agent: Agent | None = None) -> "Learner":
        """Read a learner that `save` wrote.

        Parameters
        ----------
        path
            The file.
        agent
            Needed where the agent or a prior is not built in, since code is never stored. It must be set up
            as it was. One without priors gets those in the file.

        Returns
        -------
        Learner
            It continues as if it had never stopped.
        """
        learner = cls.__new__(cls)
        learner._learning, learner._own = saved.load(path, agent)
        return learner

    def _settled(self) -> Progress:
        progress = self._learning.progress
        for ticket in self._pending():
            progress = ticket.settled(progress)
        return self._learning.caught_up(progress)

    def _pending(self) -> list[Ticket]:
        return [ticket for ticket in (self._own, *self.tickets.values()) if ticket.pending]

    def _own_episode(self) -> EpisodeTicket:
        if not isinstance(self._own, EpisodeTicket):
            raise AttributeError("a factored MDP has no layers or nodes")
        return self._own
