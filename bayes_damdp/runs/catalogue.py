"""Problems and agents by the names that experiment files and the command line give them."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bayes_damdp import problems
from bayes_damdp.agents.catalogue import AGENTS
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.priors import Priors
from bayes_damdp.problems.catalogue import maker


class Named(NamedTuple):
    """A problem that is not built yet, and the priors that come with it, if any."""

    make: Callable[..., Any]
    priors: Priors | None = None


def find_problem(name: str, folder: Path, needs_truth: bool = True) -> Named:
    """Return a built-in problem, or the one in a file whose path starts from ``folder``.

    Unless it ``needs_truth``, a file without true tables will do, since it has a ``structure``.
    """
    if not problems.is_file(name):
        return Named(maker(name))
    if Path(name).suffix.lower() == ".rddl":
        return Named(
            lambda instance=None: problems.load(folder / name, instance and folder / instance).problem
        )
    stated = problems.load(folder / name)
    if stated.problem is None and needs_truth:
        raise InputError(
            f"{folder / name} has no true tables to run against: add them, or use fit with a log"
        )
    if isinstance(stated.problem, problems.LeakyFlow):
        return Named(stated.problem.with_settings, stated.priors)
    return Named(lambda: stated.problem or stated, stated.priors)


def find_agent(name: str, unit: str) -> Callable[..., Any]:
    """Return the class of a built-in agent for problems in this unit of time."""
    if name.lower() not in AGENTS[unit]:
        raise unknown("agent", name, AGENTS[unit])
    return AGENTS[unit][name.lower()]


def check_settings(known: Collection[str], settings: Mapping[str, Any]) -> None:
    """Refuse a setting that a problem or an agent does not have."""
    for name in settings.keys() - set(known):
        raise (
            unknown("setting", name, known)
            if known
            else InputError(f"it takes no settings, but has {name!r}")
        )
