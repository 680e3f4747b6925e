"""The episodes and trajectories that a `Learner` has open."""

from bayes_damdp.agents.learning import Learning
from bayes_damdp.agents.tickets.episode import EpisodeTicket
from bayes_damdp.agents.tickets.ticket import Ticket
from bayes_damdp.agents.tickets.trajectory import TrajectoryTicket
from bayes_damdp.model import FactoredStructure
from bayes_damdp.model.labels import Label


def open_ticket(learning: Learning, name: Label = None) -> Ticket:
    """Return a ticket that has not been asked yet. One with a name is listed among the open ones."""
    kind = TrajectoryTicket if isinstance(learning.structure, FactoredStructure) else EpisodeTicket
    ticket = kind(learning, name)
    if name is not None:
        learning.tickets[name] = ticket
    return ticket
