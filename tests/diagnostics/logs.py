"""Logs of chains, simulated with no code of the package's."""

import numpy as np

import bayes_damdp as bd


def chain_episodes(tables, rewards, episodes, rng, noise=0.1):
    """Random play on a chain. Node i + 1 moves by ``tables[i]``, and node i is paid by ``rewards[i]``."""
    nodes, (size, choices) = len(rewards), rewards[0].shape
    states, actions = (
        rng.integers(size, size=(nodes, episodes)),
        rng.integers(choices, size=(nodes, episodes)),
    )
    for at, table in enumerate(tables):
        states[at + 1] = rng.multinomial(1, table[states[at], actions[at]]).argmax(-1)
    means = np.array([table[s, a] for table, s, a in zip(rewards, states, actions, strict=True)])
    return bd.Episode(states.T, actions.T, rng.normal(means, noise).T)


def shifted(table, distance, rng):
    """Return a table whose every row is ``distance`` away in total variation, in a random direction."""
    rows = table.reshape(-1, table.shape[-1]).copy()
    for row in rows:
        source = rng.choice(np.flatnonzero(row >= distance))
        row[source] -= distance
        row[rng.choice(np.delete(np.arange(len(row)), source))] += distance
    return rows.reshape(table.shape)


def odd_node_trial(structure, seed, odd, episodes=1000):
    """Return the nodes that `sharing` names on a chain, of which those in ``odd`` differ by 0.2."""
    rng, nodes = np.random.default_rng(seed), len(structure.nodes)
    shared = rng.dirichlet(np.ones(3), (3, 3))
    tables = [shifted(shared, 0.2, rng) if node in odd else shared for node in range(1, nodes)]
    seen = chain_episodes(tables, [rng.random((3, 3))] * nodes, episodes, rng)
    priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))
    table = bd.diagnostics.sharing(bd.Posterior(structure, priors).observe(seen))
    return set(table.index[table["odd"]].get_level_values("node"))
