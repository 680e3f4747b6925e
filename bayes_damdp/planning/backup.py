"""The atomic Bellman operator (the paper's equation 7), by variable elimination.

A value function is a list of tables, to be summed. A backup sums out every child and then maximises
out every action, one variable at a time, joining only the tables that mention it.
"""

import heapq
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayes_damdp.model.stages import ActionChoice, Factor, Scope, Stage
from bayes_damdp.planning.recorded.algebra import Algebra, Table
from bayes_damdp.planning.relaxation import Relaxation

# Gathering a cell costs about this many multiply-adds.
GATHER_COST = 8
ONLY_ACTION = Factor((), np.zeros(1, np.int32))


def backup(algebra: Algebra, stage: Stage, future: Sequence[Table]) -> tuple[list[Table], dict[int, Table]]:
    """Return the optimal value function before ``stage``, and each action as a table of what is observed."""
    value, totals = maximise(algebra, stage.decisions, action_values(algebra, stage, future))
    return algebra.merge(value), decide(algebra, totals)


def action_values(algebra: Algebra, stage: Stage, future: Sequence[Table]) -> list[Table]:
    """Return the stage's rewards plus the expected ``future``, as tables of its states and actions."""
    transitions = {child: algebra.read("model", factor) for child, factor in stage.transitions.items()}
    terms = [algebra.read("model", factor) for factor in stage.rewards]
    return [*terms, *(expect(algebra, table, transitions) for table in future)]


def policy_backup(
    algebra: Algebra, stage: Stage, rules: Mapping[int, Table], future: Sequence[Table]
) -> list[Table]:
    """Return the value function before ``stage`` when each action follows its table in ``rules``."""
    known: dict[int, Table] = {}
    for decision in stage.decisions:
        _settle(algebra, known, decision, rules[decision.action])
    transitions = {child: algebra.read("model", factor) for child, factor in stage.transitions.items()}
    settled = {child: Table(_substituted(table.scope, known), -1) for child, table in transitions.items()}
    terms = [algebra.lookup(algebra.read("model", factor), known) for factor in stage.rewards]
    for table in future:
        order, late = summing_order(algebra, table.scope, transitions)
        early = summing_order(algebra, _substituted(table.scope, known), settled)[1]
        early += GATHER_COST * sum(algebra.cells(settled[child].scope) for child in order)
        if early < late:
            rows = {child: algebra.lookup(transitions[child], known) for child in order}
            terms.append(expect(algebra, algebra.lookup(table, known), rows))
        else:
            terms.append(algebra.lookup(expect(algebra, table, transitions), known))
    return algebra.merge(terms)


def stochastic_backup(
    algebra: Algebra, stage: Stage, chances: Mapping[int, Table], future: Sequence[Table]
) -> list[Table]:
    """Return the value function before ``stage`` when each action is drawn from its table in ``chances``."""
    deciding = {v: decision for decision in stage.decisions for v in (decision.action, *decision.signals)}
    terms = []
    # The actions are independent given the states, so no two terms need be joined.
    for table in action_values(algebra, stage, future):
        for action in sorted({deciding[v].action for v in table.scope if v in deciding}):
            signals = deciding[action].signals
            table = algebra.lookup(table, {v: algebra.read(None, signal) for v, signal in signals.items()})
            if action in table.scope:
                table = algebra.contract(table, chances[action], action)
        terms.append(table)
    return algebra.merge(terms)


def expect(algebra: Algebra, table: Table, transitions: Mapping[int, Table]) -> Table:
    """Return a table's expectation over the children that it mentions."""
    for child in summing_order(algebra, table.scope, transitions)[0]:
        table = algebra.contract(table, transitions[child], child)
    return table


def maximise(
    algebra: Algebra,
    decisions: Sequence[ActionChoice],
    terms: Iterable[Table],
    relaxation: Relaxation | None = None,
) -> tuple[list[Table], list[tuple[ActionChoice, Table | None]]]:
    """Maximise a sum of tables over the actions, the one with the smallest joint table first.

    Returns what is left of the sum, and the table that each decision maximised, in order. With a
    ``relaxation``, what is left is an upper bound, and there is no such table.
    """
    owners = {v: at for at, decision in enumerate(decisions) for v in (decision.action, *decision.signals)}
    buckets: list[dict[Table, None]] = [{} for _ in decisions]
    value, totals = [], []

    def touching(table: Table) -> set[int]:
        return {owners[variable] for variable in table.scope if variable in owners}

    def file(table: Table) -> None:
        for at in touching(table):
            buckets[at][table] = None
        if not touching(table):
            value.append(table)

    def cost(at: int) -> int:
        signals = decisions[at].signals
        union = {v for table in buckets[at] for v in _substituted(table.scope, signals)}
        return algebra.cells(union if relaxation is None else relaxation.lasting(union))

    for table in terms:
        file(table)
    costs = {at: cost(at) for at in range(len(decisions))}
    queue = sorted((size, at) for at, size in costs.items())
    while queue:
        size, at = heapq.heappop(queue)
        if costs.get(at) != size:
            continue
        del costs[at]
        tables, neighbours = list(buckets[at]), set()
        for table in tables:
            for other in touching(table):
                del buckets[other][table]
                neighbours.add(other)
        results, total = _eliminate(algebra, decisions[at], tables, relaxation)
        totals.append((decisions[at], total))
        for table in results:
            file(table)
        for other in neighbours & costs.keys():
            costs[other] = cost(other)
            heapq.heappush(queue, (costs[other], other))
    return value, totals


def decide(algebra: Algebra, totals: Sequence[tuple[ActionChoice, Table | None]]) -> dict[int, Table]:
    """Return each maximising action as a table of observed variables alone, the last maximised first."""
    known: dict[int, Table] = {}
    for decision, total in reversed(totals):
        if total is None:
            rule = algebra.read(None, ONLY_ACTION)
        else:
            rule = algebra.argmax(algebra.lookup(total, known), decision.action)
        _settle(algebra, known, decision, rule)
    return {decision.action: known[decision.action] for decision, _ in totals}


def _eliminate(
    algebra: Algebra, decision: ActionChoice, tables: list[Table], relaxation: Relaxation | None
) -> tuple[list[Table], Table | None]:
    signals = {variable: algebra.read(None, factor) for variable, factor in decision.signals.items()}
    tables = [algebra.lookup(table, signals) for table in tables]
    penalty = [] if decision.penalty is None else [algebra.read(None, decision.penalty)]
    joined = [table for table in tables if decision.action in table.scope]
    others = [table for table in tables if decision.action not in table.scope]
    if relaxation is not None:
        return [*others, *relaxation.maximise(decision, joined, penalty)], None
    if not joined:
        return others, None
    total = algebra.add([*joined, *penalty])
    return [*others, algebra.max(total, decision.action)], total


def _settle(algebra: Algebra, known: dict[int, Table], decision: ActionChoice, rule: Table) -> None:
    known[decision.action] = rule
    for variable, factor in decision.signals.items():
        known[variable] = algebra.lookup(algebra.read(None, factor), {decision.action: rule})


def _substituted(scope: Scope, known: Mapping[int, Table] | Mapping[int, Factor]) -> Scope:
    return tuple({new for old in scope for new in (known[old].scope if old in known else (old,))})


def summing_order(algebra: Algebra, scope: Scope, transitions: Mapping[int, Table]) -> tuple[list[int], int]:
    """Order the children so that each sum leaves the smallest table; also return the multiply-adds."""
    current, order, work = set(scope), [], 0
    children = sorted((variable for variable in scope if variable in transitions), reverse=True)
    while children:
        child = min(children, key=lambda c: algebra.cells((current | {*transitions[c].scope}) - {c}))
        current |= {*transitions[child].scope}
        work += algebra.cells(current)
        current.remove(child)
        children.remove(child)
        order.append(child)
    return order, work
