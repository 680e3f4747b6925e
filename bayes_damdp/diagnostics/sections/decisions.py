"""Sections on what to do, and on how safe that is."""

from collections.abc import Callable

import pandas as pd

from bayes_damdp.advice.play import player_of
from bayes_damdp.advice.words import between, percent
from bayes_damdp.diagnostics import attribution, plot, safety
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.safety import Decision
from bayes_damdp.diagnostics.sections.effort import planned_draws
from bayes_damdp.diagnostics.words import class_name, plural, some
from bayes_damdp.errors import InputError
from bayes_damdp.model import Tables
from bayes_damdp.model.labels import text
from bayes_damdp.planning import AnyPolicy, Problem
from bayes_damdp.planning.finite.exact import LOOP_CELLS
from bayes_damdp.posterior import Posterior

SURE = 0.9
RECOMMENDING = (
    "Candidates run from what the log did most often to the best policy of the mean model. A bolder one "
    "is taken only if it is no worse with probability 95%, and the last must as surely beat the logged "
    "behaviour. The intervals assume that the structure is right, and that nothing outside the log drove "
    "both the actions and their outcomes."
)


def examined(posterior: Posterior, policy: AnyPolicy | None) -> Decision:
    """Return `safety.decision`, with the draws that a report can afford."""
    return safety.decision(posterior, policy, draws=planned_draws(posterior), max_cells=LOOP_CELLS)


def recommendation(examine: Callable[[], Decision], table: pd.DataFrame | None) -> Content:
    """Return the recommended policy, as a table and on the graph."""
    listed = None if table is None else table.loc[:, (table != "").any()].set_index(table.columns[0])
    try:
        found = examine()
    except InputError:
        return Content("The problem is too large to say how sure each choice is.", RECOMMENDING, table=listed)
    chances = found.nodes["optimal"].sort_values(kind="stable")
    finding = f"On average over its states, each decision is the best with probability at least {SURE:.0%}."
    if len(doubtful := chances[chances < SURE]):
        finding = (
            f"At {len(doubtful):,} of {plural(len(chances), 'decision point')}, the policy's choice is the "
            f"best with probability under {SURE:.0%}. The least sure: "
            f"{some([f'{text(name)} ({percent(chance)})' for name, chance in doubtful.items()])}."
        )
    elif len(choices := safety.doubtful_choices(found)["optimal"]) and choices.iloc[0] < 1:
        node, state, action = choices.index[0]
        where = player_of(found.structure).where(node, state)
        finding += f" The most doubtful is {text(action)} at {where} ({percent(choices.iloc[0])})."
    return Content(finding, RECOMMENDING, plot.actions(found), listed)


def decision(examine: Callable[[], Decision], policy: AnyPolicy | None) -> Content:
    found = examine()
    subject = "The policy"
    if policy is None:
        worth = between(*found.draws["value"].quantile([0.05, 0.95]))
        subject = f"The best policy of the mean model is worth {worth} (90% interval). It"
    unit = policy.period if policy else f"per {found.structure.unit}"
    blind = f"{percent(found.unobserved_steps).capitalize()} of its steps go where nothing was observed"
    finding = (
        f"{subject} is expected to lose {number(found.draws['loss'].mean())} {unit} against the best policy"
        f"{'' if found.exact else ' found'} with full knowledge. "
        f"{blind if found.unobserved_steps else 'It keeps to situations that were observed'}."
    )
    method = (
        f"Each of {len(found.draws)} models drawn from the posterior was solved. The table lists the "
        "policy's choices, the most doubtful first. Where actions are nearly tied, none is likely to be the "
        "best and little is lost, so judge by the loss."
    )
    return Content(finding, method, plot.decision(found), safety.doubtful_choices(found))


def regret_owed(posterior: Posterior, truth: Problem | Tables | None) -> Content:
    draws = planned_draws(posterior)
    table = attribution.regret_by_class(posterior, truth, draws=draws, max_cells=LOOP_CELLS)
    top = table.iloc[0]
    if not table["regret"].any():
        finding = f"All {draws} drawn models lead to the same play, so no class is owed any regret."
    elif top["regret"] < 2 * top["standard_error"]:
        finding = f"No class is owed regret that {draws} draws can tell from none."
    else:
        finding = (
            f"More data would help most on {class_name(posterior.structure.find(table.index[0]))}. A learner "
            f"would still give up about {number(max(table['regret'].sum(), top['regret']))} per "
            f"{posterior.structure.unit}, {percent(top['share'])} of it for that reason."
        )
    method = (
        f"This splits the regret that posterior sampling expects next, to first order, from {draws} draws. "
        "A class is owed regret only as far as its uncertainty moves the policy, so it can stay wide at no "
        "cost. The posterior sd and the model error weigh each row by how often the drawn policies meet it."
    )
    return Content(finding, method, plot.regret_by_class(table), table)
