"""Several episodes or trajectories open at once."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd

PRIORS = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.3))


def graph():
    chain = nx.DiGraph([("a", "b")])
    chain.add_nodes_from(chain, states=2, actions=3)
    return bd.Structure(chain, share="none", reward_range=(0, 1))


GRAPH = graph()
FACTORED = bd.FactoredStructure(
    {"x": 2}, {"a": 3}, {"x": ["x", "a"]}, {"r": ["x", "a"]}, share="none", reward_range=(0, 1)
)
BOTH = pytest.mark.parametrize("structure", [GRAPH, FACTORED], ids=["graph", "factored"])


def call(stepped, structure, rng, row):
    """Make the next call on a learner or a ticket, and note in ``row`` what a log would hold."""
    name, term = (stepped.nodes[0],) * 2 if structure is GRAPH else ("x", "r")
    if stepped.asked:
        row["reward"] = rng.random()
        stepped.tell({term: row["reward"]})
    else:
        row |= {"node": name, "state": int(rng.integers(2))}
        (row["action"],) = stepped.ask({name: row["state"]}).values()


def interleaved(learner, order, between=lambda learner: learner):
    """Make a call on each unit's ticket in that order. Return the learner and the log of what was told."""
    rng, rows, started = np.random.default_rng(0), {}, {}
    for unit in order:
        learner = between(learner)
        if started.get(unit) not in learner.tickets:
            started[unit] = learner.start(f"ticket {len(rows)}").name
        ticket = learner.tickets[name := started[unit]]
        if not ticket.asked:
            rows.setdefault(name, []).append({"episode": name})
        call(ticket, GRAPH if learner.structure == GRAPH else FACTORED, rng, rows[name][-1])
    return learner, pd.DataFrame([row for own in rows.values() for row in own if "reward" in row])


@BOTH
@settings(max_examples=6)
@given(st.lists(st.integers(0, 3), min_size=30, max_size=120))
def test_tickets_told_in_any_order_teach_what_their_log_does(structure, order):
    learner, log = interleaved(bd.Learner(structure, PRIORS), order)
    if structure is GRAPH:
        log = log[~log["episode"].isin(learner.tickets)]
    else:
        log = log.drop(columns="node").set_axis(["unit", "x", "a", "r"], axis=1)
    for ours, logged in zip(
        learner.posterior.statistics, bd.fit(structure, log, PRIORS).statistics, strict=True
    ):
        np.testing.assert_allclose(ours, logged, atol=1e-5)


@BOTH
def test_each_ticket_has_its_own_draw(structure):
    learner, state = bd.Learner(structure, PRIORS), {"a" if structure is GRAPH else "x": 0}
    advice = [action for _ in range(150) for action in learner.start().ask(state).values()]
    assert len(learner.tickets) == 150
    assert np.bincount(advice, minlength=3).min() > 30


@BOTH
def test_saved_while_open_they_go_on_as_if_never_stopped(structure, tmp_path):
    order, calls = np.random.default_rng(1).integers(3, size=60), iter(range(60))

    def reloaded(learner):
        if next(calls) in (2, 9, 31):
            learner.save(tmp_path / "learner.nc")
            return bd.Learner.load(tmp_path / "learner.nc")
        return learner

    steady, expected = interleaved(bd.Learner(structure, PRIORS), order)
    stopped, found = interleaved(bd.Learner(structure, PRIORS), order, reloaded)
    pd.testing.assert_frame_equal(found, expected)
    np.testing.assert_equal(stopped.posterior.statistics, steady.posterior.statistics)


@BOTH
def test_one_ticket_at_a_time_acts_as_the_learner_itself(structure):
    learner, rng, rows = bd.Learner(structure, PRIORS), np.random.default_rng(0), []
    for _ in range(20):
        rows.append({})
        call(learner, structure, rng, rows[-1])
        call(learner, structure, rng, rows[-1])
    _, log = interleaved(bd.Learner(structure, PRIORS), [0] * 40)
    assert log["action"].tolist() == [row["action"] for row in rows]


@BOTH
def test_open_tickets_carry_to_a_structure_with_more_labels(structure):
    labels = {"states": [2, 1, 0], "actions": [3, 2, 1, 0]}  # so that every position moves
    if structure is GRAPH:
        chain = nx.DiGraph([("a", "b")])
        chain.add_nodes_from(chain, **labels)
        larger = bd.Structure(chain, share="none", reward_range=(0, 1))
    else:
        variables = {"x": labels["states"]}, {"a": labels["actions"]}
        larger = bd.FactoredStructure(
            *variables, {"x": ["x", "a"]}, {"r": ["x", "a"]}, share="none", reward_range=(0, 1)
        )
    learner, _ = interleaved(bd.Learner(structure, PRIORS), [0, 1, 2, 3] + [0] * 5 + [1] * 2 + [2])
    moved = learner.on(larger)
    assert repr(moved.tickets) == repr(learner.tickets)
    for ticket in *learner.tickets.values(), *moved.tickets.values():
        for _ in range(3):
            if not ticket.done:
                name, term, action = ticket.nodes * 3 if structure is GRAPH else "xra"
                was_asked = ticket.asked
                if not was_asked:
                    ticket.ask({name: 1})
                ticket.tell({term: 0.5}, None if was_asked else {action: 2})
    for ours, theirs in zip(moved.posterior.statistics, learner.posterior.on(larger).statistics, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    moved.start().ask({"a" if structure is GRAPH else "x": 2})
    with pytest.raises(bd.InputError):
        moved.on(structure)


@BOTH
def test_a_closed_ticket_frees_its_name_and_takes_no_more_calls(structure):
    learner, rng = bd.Learner(structure, PRIORS), np.random.default_rng(0)
    ticket = learner.start("bus")
    with pytest.raises(bd.InputError, match="'bus' is still open"):
        learner.start("bus")
    for _ in range(2):
        call(ticket, structure, rng, {})
    ticket.close()
    assert learner.posterior.statistics.count.sum() == (structure is FACTORED)
    with pytest.raises(bd.InputError, match="done"):
        ticket.ask({})
    assert not learner.start("bus").done
