"""How much a section can afford. That depends on the tables' sizes, never on a clock."""

from bayes_damdp.diagnostics.draws import MAX_DRAWN_CELLS, draw_width
from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure, Structure
from bayes_damdp.planning.finite.exact import LOOP_CELLS, fitting_planner
from bayes_damdp.planning.stationary.exact.bellman import bellman, fits
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors.protocol import Refitted, on_host

# Work is counted in table cells. Visiting a node from Python costs as much as this many.
NODE_WORK = 20_000
PLANNING_WORK = 500_000_000
# A factored MDP is planned if a backup has at most these cells, and takes about this many backups.
LISTED_CELLS, ITERATIONS = 1_000_000, 30


def model_draws(posterior: Posterior, wanted: int) -> int:
    """Return how many models a section can afford to draw."""
    share = 1 if posterior.structure.real else 10  # the tables of functions are drawn, but hardly read
    return _afforded(MAX_DRAWN_CELLS // share // draw_width(posterior), wanted, 40, "this check")


def planned_draws(posterior: Posterior) -> int:
    """Return how many models a section can afford to draw and plan."""
    structure = posterior.structure
    wanted, work = 200, PLANNING_WORK
    if isinstance(structure, FactoredStructure):
        if fits(structure, LISTED_CELLS):
            wanted, work = 100, ITERATIONS * bellman(structure).work + NODE_WORK
    elif isinstance(structure, Structure) and (found := fitting_planner(structure, LOOP_CELLS)):
        work = found[0].work + NODE_WORK * len(structure.nodes)
    return _afforded(PLANNING_WORK // work, model_draws(posterior, wanted), 20, "planning many models")


def replications(posterior: Posterior) -> int:
    """Return how many truths calibration can afford to play."""
    work = NODE_WORK * len(posterior.structure.transition_class) // 4 + 1000 * posterior.layout.size
    # A prior that learns its hyperparameters does so again for every truth.
    wanted = 100 if any(map(on_host, posterior.whole.priors)) else 200
    return _afforded(PLANNING_WORK // work, wanted, 50, "calibration")


def refits(posterior: Posterior) -> bool:
    """Return whether each new set of observations needs its own MCMC fit."""
    return any(isinstance(prior, Refitted) for prior in posterior.prior().whole.priors)


def _afforded(count: int, wanted: int, least: int, what: str) -> int:
    if count < least:
        raise InputError(
            f"the problem is too large for {what} in a report; see bd.recommend and bd.diagnostics"
        )
    return min(count, wanted)
