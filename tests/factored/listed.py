"""Factored MDPs written out state by state, and solved without the package's planners."""

from itertools import product

import numpy as np
from scipy.optimize import linprog

from bayes_damdp.model import FactoredMDP, FactoredStructure

SIGNALS = {"odd": ("u", [0, 1, 0]), "high": ("b", [0, 0, 1])}
TANGLED = FactoredStructure(
    {"a": ["off", "on"], "b": 3, "c": 2, "fixed": 1},
    {"u": 3, "v": ["left", "right"]},
    {"a": ["odd", "a", "c"], "b": ["v", "b", "high", "a"], "c": ["u", "b"], "fixed": ["a"]},
    {"r": ["u", "a"], "s": ["c", "high", "v"], "t": ["v"]},
    share="none",
    reward_range=(0, 1),
    signals=SIGNALS,
)


def crews(machines, scope, **constraints):
    """Return a structure in which each machine has an action, and reads those of ``scope(machine)``."""
    names = range(machines)
    return FactoredStructure(
        dict.fromkeys(names, 2),
        {f"fix {at}": 2 for at in names},
        {at: [at, (at - 1) % machines, *(f"fix {other}" for other in scope(at))] for at in names},
        {f"pay {at}": [at, f"fix {at}"] for at in names},
        share="none",
        reward_range=(0, 1),
        **constraints,
    )


def random_model(structure, seed, concentration=1.0):
    rng, tables = np.random.default_rng(seed), {"transition": {}, "reward": {}}
    for key, table in structure.classes.items():
        rows = rng.dirichlet(np.full(table.outcomes, concentration), table.possible.shape)
        tables[table.kind][key] = rows if table.kind == "transition" else rng.random(table.shape)
    return FactoredMDP(structure, tables["transition"], tables["reward"])


def joint(shape):
    return list(product(*map(range, shape)))


def contexts(structure, state, action):
    """Return the index into its table of each state variable and reward term."""
    values = dict(zip(structure.variables, state + action, strict=True))
    declared = dict(structure.to_json()["signals"])
    values |= {name: table[values[variable]] for name, (variable, table) in declared.items()}
    scopes = structure.transitions | structure.rewards
    return {name: tuple(values[parent] for parent in scope) for name, scope in scopes.items()}


def listed(model):
    """Return the transitions (state, action, next state) and the rewards: minus infinity if illegal."""
    structure = model.structure
    states, actions = joint(structure.state_shape), joint(structure.action_shape)
    moves, pay = np.zeros((len(states), len(actions), len(states))), np.zeros((len(states), len(actions)))
    for (i, state), (j, action) in product(enumerate(states), enumerate(actions)):
        at = contexts(structure, state, action)
        rows = [model.transitions[key][at[name]] for name, key in structure.transition_class.items()]
        moves[i, j] = [np.prod(chances) for chances in product(*rows)]
        pay[i, j] = sum(model.rewards[key][at[name]] for name, key in structure.reward_class.items())
        pay[i, j] += 0 if allowed(structure, state, action) else -np.inf
    return moves, pay


def allowed(structure, state, action):
    values = dict(zip(structure.variables, state + action, strict=True))
    return all(
        mask[*(values[name] for name in read), values[own]] for own, (read, mask) in structure.legal.items()
    ) and all(
        sum(structure.actions[name][values[name]] in labels for name, labels in counted.items()) <= limit
        for limit, counted in structure.at_most
    )


def linear_programme(moves, pay, features=None):
    """Return the least g with g + h >= R + P h, for h in the span of the features' columns."""
    # With a constant in the span, HiGHS would exploit the tiny probabilities that it rounds to 0.
    features = np.eye(len(pay))[:, 1:] if features is None else features
    slopes = (moves @ features - features[:, None]).reshape(pay.size, -1)
    matrix = np.column_stack([-np.ones(pay.size), slopes])
    return linprog(np.eye(matrix.shape[1])[0], matrix, -pay.ravel(), bounds=(None, None)).fun


def gains(moves, pay):
    """Return each state's best gain in any chain, by the multichain programme (Puterman, section 9.3)."""
    legal, count = np.isfinite(pay), len(pay)
    here = np.broadcast_to(np.eye(count)[:, None], moves.shape)[legal]
    slopes = moves[legal] - here
    matrix, limits = np.block([[slopes, 0 * here], [-here, slopes]]), np.append(0 * pay[legal], -pay[legal])
    return linprog(np.repeat([1, 0], count), matrix, limits, bounds=(None, None)).x[:count]


def induction(moves, pay, horizon, discount=1):
    value = np.zeros(len(pay))
    for _ in range(horizon):
        value = (pay + discount * moves @ value).max(1)
    return value


def one_factor(moves, pay, start=0):
    states, actions = np.shape(pay)
    scope = ["s", "a"]
    structure = FactoredStructure(
        {"s": states},
        {"a": actions},
        {"s": scope},
        {"r": scope},
        share="none",
        reward_range=(0, 1),
        initial={"s": start},
    )
    return FactoredMDP(structure, {"P@s": moves}, {"R@r": pay})
