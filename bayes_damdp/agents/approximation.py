"""How an agent departs from the algorithm that it is named after."""

from typing import Any


def approximation_of(agent: Any, state: Any) -> str:
    """Return what an agent and its priors approximate while it learns; empty if nothing.

    It joins the agent's ``approximation(state)`` with each prior's ``approximation`` and
    ``loop_approximation``. Any state of the agent will do, such as its first.
    """
    remarks = [agent.approximation(state)] if hasattr(agent, "approximation") else []
    for prior in agent.belief(state).priors if hasattr(agent, "belief") else ():
        remarks += [getattr(prior, name, None) for name in ("approximation", "loop_approximation")]
    return "; ".join(dict.fromkeys(filter(None, remarks)))
