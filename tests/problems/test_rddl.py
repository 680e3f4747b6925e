"""RDDL, against pyRDDLGym's own simulator."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import rddlrepository.archive.competitions as competitions
from pyRDDLGym.core.simulator import RDDLSimulator

import bayes_damdp as bd
from bayes_damdp.problems.rddl.parsing import parse

DOMAIN = """
domain shop {
    types { till : object; sky : {@sun, @rain, @snow}; };
    pvariables {
        NEXT-TO(till, till) : {non-fluent, bool, default = false};
        WEAR(till) : {non-fluent, real, default = 0.3};
        SALES(sky) : {non-fluent, real, default = 1.0};
        MOST : {non-fluent, int, default = 3};
        open(till) : {state-fluent, bool, default = true};
        weather : {state-fluent, sky, default = @rain};
        stock : {state-fluent, int, default = 1};
        sold : {interm-fluent, int};
        fix(till) : {action-fluent, bool, default = false};
        order : {action-fluent, int, default = 0};
    };
    cpfs {
        sold = sum_{?t : till} [open(?t) * Bernoulli(0.4)];
        open'(?t) = fix(?t) | (open(?t) ^ ~Bernoulli(WEAR(?t)))
            | exists_{?u : till} [(?u ~= ?t) ^ NEXT-TO(?u, ?t) ^ open(?u) ^ Bernoulli(0.2)];
        weather' = switch (weather) {
            case @sun : Discrete(sky, @sun : 0.6, @snow : 0.1, @rain : 0.3),
            default : UnnormDiscrete_{?s : sky} (SALES(?s))
        };
        stock' = max[0, min[MOST, stock + order - sold]];
    };
    reward = 2 + SALES(weather) * stock - (if (weather == @snow) then 2 * order + stock / 4 else order)
        - 0.5 * [sum_{?t : till} (fix(?t) + (stock > 0 => open(?t)))];
    state-invariants { stock >= 0 ^ stock <= MOST; };
    action-preconditions {
        order >= 0; order < 3; order + stock <= MOST;
        forall_{?t : till} [fix(?t) => ~open(?t)];
        [sum_{?t : till} fix(?t)] <= 1;
    };
}
"""
INSTANCE = """
non-fluents tills {
    domain = shop;
    objects { till : {a, b, c}; };
    non-fluents { NEXT-TO(a, b); NEXT-TO(a, a); WEAR(b) = 0.5; SALES(@sun) = 2.5; };
}
instance small {
    domain = shop; non-fluents = tills; init-state { open(c) = false; weather = @sun; };
    max-nondef-actions = 2; horizon = 4; discount = 1.0;
}
"""


def written(folder, domain=DOMAIN, instance=INSTANCE):
    (folder / "domain.rddl").write_text(domain)
    (folder / "instance.rddl").write_text(instance)
    return folder / "domain.rddl", folder / "instance.rddl"


def competition(year, name, instance):
    folder = Path(competitions.__path__[0], f"IPPC{year}", name, "MDP" * (year < 2018))
    return folder / "domain.rddl", folder / f"instance{instance}.rddl"


def check_against_simulator(files, steps, seed=0):
    """Play legal actions at random. Rewards must be equal, and next states as likely as the tables say."""
    mdp, rng = bd.problems.from_rddl(*files), np.random.default_rng(seed)
    s = mdp.structure
    with warnings.catch_warnings(action="ignore"):
        simulator = RDDLSimulator(parse(*files), rng=rng)
    surprise, variance = np.zeros((2, len(s.states)))
    for step in range(steps):
        if step % 20 == 0:
            states = s.positions(simulator.reset()[0], s.states)
            np.testing.assert_array_equal(states, s.start)
        actions = np.zeros(len(s.actions), np.int32)
        for at in rng.permutation(len(actions))[:4]:
            tried = np.where(np.arange(len(actions)) == at, rng.integers(s.action_shape[at]), actions)
            given = {name: labels[a] for (name, labels), a in zip(s.actions.items(), tried, strict=True)}
            prepared = simulator.prepare_actions_for_sim(given)
            within = np.count_nonzero(tried) <= simulator.rddl.max_allowed_actions
            if simulator.rddl.preconditions:
                theirs = within and simulator.check_action_preconditions(prepared, silent=True)
                assert bool(s.allowed(states, tried)) == theirs
            if s.allowed(states, tried):
                assert within
                actions = tried
        given = {name: labels[a] for (name, labels), a in zip(s.actions.items(), actions, strict=True)}
        seen, reward, _ = simulator.step(simulator.prepare_actions_for_sim(given))
        (paid, rows), states = s.locate(states, actions), s.positions(seen, s.states)
        assert mdp.vector[paid].sum() == pytest.approx(reward)
        assert (mdp.vector[rows + states] > 0).all()
        for at, size in enumerate(s.state_shape):
            row = mdp.vector[rows[at] : rows[at] + size]
            mean = row @ np.arange(size)
            surprise[at] += states[at] - mean
            variance[at] += row @ (np.arange(size) - mean) ** 2
    assert (np.abs(surprise) <= 4 * np.sqrt(variance) + 1).all()
    return mdp


@pytest.mark.parametrize(
    "case",
    [
        (2014, "Elevators", 2),
        (2014, "Tamarisk", 1),
        (2014, "Traffic", 1),
        (2014, "Wildfire", 1),
        (2018, "AcademicAdvising", 1),
    ],
)
def test_a_competitions_problem_plays_as_in_the_simulator(case):
    check_against_simulator(competition(*case), 80)


def test_enumerations_whole_numbers_and_constraints_play_as_in_the_simulator(tmp_path):
    mdp = check_against_simulator(written(tmp_path), 300)
    s = mdp.structure
    assert set(s.transitions["open___b"]) == {"open___a", "open___b", "fix___b"}
    assert max(map(len, s.rewards.values())) == 2
    np.testing.assert_allclose(mdp.transitions["weather"][:2], [[0.6, 0.3, 0.1], np.array([2.5, 1, 1]) / 4.5])


def test_sysadmin_has_the_built_in_ones_value():
    mdp = bd.problems.from_rddl(*competition(2011, "SysAdmin", 1))
    own, rng = bd.problems.ippc_sysadmin(1), np.random.default_rng(0)
    states, reboot = rng.integers(2, size=(200, 10)), rng.integers(11, size=(200, 1))
    ours = mdp.structure.locate(states, (reboot == np.arange(10)).astype(int))
    theirs = own.structure.locate(states, reboot)
    np.testing.assert_allclose(mdp.vector[ours[0]].sum(1), own.vector[theirs[0]].sum(1))
    np.testing.assert_allclose(mdp.vector[ours[1]], own.vector[theirs[1]])
    assert len({*mdp.structure.transition_class.values()}) == len({*own.structure.transition_class.values()})


@pytest.mark.parametrize("wear", [0, 0.3])
def test_numbers_decide_neither_classes_nor_parents(tmp_path, wear):
    first = bd.problems.from_rddl(*written(tmp_path)).structure
    changed = INSTANCE.replace("WEAR(b) = 0.5", f"WEAR(b) = 0.3; WEAR(a) = {wear}")
    assert bd.problems.from_rddl(*written(tmp_path, instance=changed)).structure == first
    assert first.transition_class["open___a"] != first.transition_class["open___c"]
    alike = bd.problems.from_rddl(*written(tmp_path, DOMAIN.replace("WEAR(?t)", "WEAR(@a)"))).structure
    assert alike.transition_class["open___a"] == alike.transition_class["open___c"]


def test_a_rule_that_counts_its_neighbours_has_a_row_for_each_count(tmp_path):
    mdp = bd.problems.from_rddl(*competition(2014, "Wildfire", 1))
    table = mdp.transitions["burning___x2__y1"]
    assert mdp.structure.transitions["burning___x2__y1"][-1] == "count 1 of burning___x2__y1"
    np.testing.assert_allclose(table[0, 0, 0, 1:, 1], 1 / (1 + np.exp(4.5 - np.arange(1, table.shape[-2]))))
    bd.problems.save(mdp, tmp_path / "wildfire.yaml")
    again = bd.problems.load(tmp_path / "wildfire.yaml").problem
    assert again.structure.to_json()["signals"] == mdp.structure.to_json()["signals"]
    np.testing.assert_allclose(again.vector, mdp.vector)


def test_a_reward_may_read_the_next_state(tmp_path):
    domain = DOMAIN.replace("reward = 2 +", "reward = 10 * open'(@c) + 2 +")
    before, after = (bd.problems.from_rddl(*written(tmp_path, one)) for one in (DOMAIN, domain))
    states, actions = np.array([0, 0, 1, 0, 0]), np.zeros(4, int)
    paid = [mdp.vector[mdp.structure.locate(states, actions)[0]].sum() for mdp in (before, after)]
    assert paid[1] - paid[0] == pytest.approx(10 * 0.7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stock : {state-fluent, int", "stock : {state-fluent, real", "'stock': it is a real number"),
        ("stock >= 0 ^ ", "", "'stock': it is a whole number, so it needs both bounds"),
        ("max[0, min", "max[-1, min", "'stock': it can become -1"),
        ("Bernoulli(0.4)", "Poisson(0.4)", "'stock': it draws from Poisson"),
        ("Bernoulli(0.2)", "Bernoulli(2)", "'open___b': its probabilities"),
        ("Bernoulli(0.2)", "(sold > 1)", "'stock': it shares the random 'sold'"),
        ("open(?u) ^", "open'(?u) ^", "'open___b': it shares the random"),
        ("open(?u) ^", "opn ^", "unknown fluent, variable or object 'opn'; the nearest is 'open'"),
        ("fix(?t)] <= 1", "fix(?t)] == 1", "the constraints: one joins fix___a, fix___b, fix___c"),
        ("WEAR(b) = 0.5", "WEAR(b) = = 0.5", r"instance.rddl, line 5: RDDL does not allow '='"),
        ("order < 3;", "order < 3; #", r"domain.rddl, line 30: RDDL does not allow '#"),
        ("WEAR(b)", "WEAR(z)", "WEAR"),
        ("{a, b, c}", "{a, b, c" + "".join(f", t{n}" for n in range(3000)) + "}", "'NEXT-TO' has 9,018,009"),
        ("{a, b, c}", "{a, b, c" + "".join(f", t{n}" for n in range(30)) + "}", "'stock': it depends on 35"),
    ],
    ids=range(14),
)
def test_what_cannot_be_tabulated_is_refused_by_name(tmp_path, old, new, message):
    assert old in DOMAIN + INSTANCE
    with pytest.raises(bd.InputError, match=message):
        bd.problems.from_rddl(*written(tmp_path, DOMAIN.replace(old, new), INSTANCE.replace(old, new)))


def test_the_commands_take_a_domain_and_an_instance(command, tmp_path):
    files = written(tmp_path)
    assert "transition_weather" in command("inspect", *files)[1]
    facts = json.loads(command("plan", *files, "--json")[1])
    assert facts["value"] == pytest.approx(bd.plan(bd.problems.from_rddl(*files), horizon=4).value)
    assert "followed by its instance" in command("inspect", files[0])[2]
