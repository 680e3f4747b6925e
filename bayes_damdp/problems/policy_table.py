"""A policy as a table."""

import pandas as pd

from bayes_damdp.model.labels import Label, text
from bayes_damdp.planning import Policy, StochasticPolicy
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.real.contextual import ContextualPolicy
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.problems.flow import LeakyFlow

MAX_POLICY_ROWS = 1_000_000


def policy_table(
    policy: Policy | FactoredPolicy | ContextualPolicy, problem: object = None
) -> pd.DataFrame | None:
    """Return every node's rule as rows of ``node``, ``state``, ``given`` and ``action``; None if it has none.

    ``given`` is what else the node looks at, and a stochastic policy has a ``probability`` too.
    An empty ``state`` stands for any. A factored MDP's policy
    has a column per variable instead, and that of a flow network says what each action ``sends`` to whom.
    """
    if isinstance(policy, FactoredPolicy):
        return policy.table() if policy.rows <= MAX_POLICY_ROWS else None
    if isinstance(policy, SearchPolicy | ContextualPolicy) or sum(policy.rules.sizes) > MAX_POLICY_ROWS:
        return None
    rows = []
    for name, node in policy.rules.structure.nodes.items():
        table, own = policy.table(name), f"state of {text(name)}"
        for column in table.columns.difference([own, "action", "probability"]):
            without = table.drop(columns=column).drop_duplicates()
            if len(without) * table[column].nunique() == len(table):  # the action never depends on it
                table = without
        for values in zip(*(table[column].tolist() for column in table), strict=True):
            rule = dict(zip(table, values, strict=True))
            state = rule.pop(own, node.states[0] if len(node.states) == 1 else "")
            action, chance = rule.pop("action"), rule.pop("probability", 1.0)
            rows.append((name, state, "; ".join(f"{k} = {text(v)}" for k, v in rule.items()), action, chance))
    listed = pd.DataFrame(rows, columns=["node", "state", "given", "action", "probability"], dtype=object)
    if not isinstance(policy, StochasticPolicy):
        del listed["probability"]
    if isinstance(problem, LeakyFlow):
        listed["sends"] = [_sent(problem.outgoing[name], action) for name, _, _, action, _ in rows]
    return listed


def _sent(children: tuple[Label, ...], action: Label) -> str:
    amounts = action if isinstance(action, tuple) else [action]
    return "; ".join(
        f"{amount} to {text(child)}" for child, amount in zip(children, amounts, strict=False) if amount
    )
