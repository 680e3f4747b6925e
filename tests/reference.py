"""Random problems, and solvers by enumeration that share no code with the package's."""

import itertools
import math
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd


def random_graph(seed, most_nodes=6):
    """A DAG with many roots, skipping edges, uneven spaces, masks, signals and late nodes."""
    rng, graph = np.random.default_rng(seed), nx.DiGraph()
    layers = {}
    for name in rng.permutation(rng.integers(1, most_nodes + 1)).tolist():
        states, actions = rng.integers(1, 4, 2).tolist()
        parents = rng.permutation([other for other in graph if rng.random() < 0.45])[:3].astype(int).tolist()
        layers[name] = max((layers[parent] + 1 for parent in parents), default=0) + int(rng.random() < 0.15)
        graph.add_node(name, states=states, actions=actions, layer=layers[name])
        if rng.random() < 0.4:
            legal = rng.random((states, actions)) < 0.6
            legal[np.arange(states), rng.integers(actions, size=states)] = True
            graph.nodes[name]["legal"] = legal
        for parent in parents:
            graph.add_edge(parent, name, kind=str(rng.choice(["", "", "far"])))
            if rng.random() < 0.4:
                size, shape = (
                    int(rng.integers(1, 4)),
                    (graph.nodes[parent]["states"], graph.nodes[parent]["actions"]),
                )
                graph.edges[parent, name].update(signal=rng.integers(size, size=shape), signals=size)
    return graph


def random_tables(structure, seed, zeros=0.3, reward_noise=0.1):
    rng, transitions, rewards = np.random.default_rng(seed), {}, {}
    for key, table in sorted(structure.layout.classes.items()):
        if table.kind == "reward":
            rewards[key] = rng.random(table.shape)
        else:
            weights = rng.random(table.shape)
            weights *= (rng.random(table.shape) >= zeros) | (weights == weights.max(-1, keepdims=True))
            transitions[key] = weights / weights.sum(-1, keepdims=True)
    return bd.DAMDP(structure, transitions, rewards, reward_noise=reward_noise)


def random_mdp(seed, most_nodes=6):
    graph = random_graph(seed, most_nodes)
    share = "spaces" if seed % 3 else "none"
    return graph, random_tables(bd.Structure(graph, share=share, reward_range=(0, 1)), seed)


def uniform_graph(graph, states=3, actions=2):
    nx.set_node_attributes(graph, states, "states")
    nx.set_node_attributes(graph, actions, "actions")
    return graph


def chain(length=3, states=3, actions=2, **options):
    graph = uniform_graph(nx.path_graph(length, nx.DiGraph), states, actions)
    return bd.Structure(graph, **{"share": "spaces", "reward_range": (0, 1), **options})


def context(graph, structure, name, states, actions):
    found = ()
    for parent in structure.parents[name]:
        pair, signal = (states[parent], actions[parent]), graph.edges[parent, name].get("signal")
        found += pair if signal is None else (int(np.asarray(signal)[pair]),)
    return found


def brute_force(graph, mdp, policy=None, visit=lambda key, cell: None):
    """The optimal value, or a policy's, by recursion over whole histories of integer labels."""
    structure = mdp.structure

    def legal(name, state):
        mask = graph.nodes[name].get("legal")
        return [a for a in range(graph.nodes[name]["actions"]) if mask is None or mask[state][a]]

    @cache
    def value(layer, seen, done):
        if layer == len(structure.layers):
            return 0.0
        names, states, actions = structure.layers[layer], dict(seen), dict(done)
        rows = []
        for name in names:
            key, at = structure.transition_class[name], context(graph, structure, name, states, actions)
            rows.append(mdp.transitions[key][at])
            visit(key, at)
        total = 0.0
        for joint in itertools.product(*(np.flatnonzero(row).tolist() for row in rows)):
            now = states | dict(zip(names, joint, strict=True))
            options = list(itertools.product(*(legal(name, now[name]) for name in names)))
            if policy is not None:
                chosen = policy.act(layer, now, actions)
                assert tuple(chosen[name] for name in names) in options
                options = [tuple(chosen[name] for name in names)]
            best = -math.inf
            for option in options:
                taken, reward = actions | dict(zip(names, option, strict=True)), 0.0
                for name in names:
                    reward += mdp.rewards[structure.reward_class[name]][now[name], taken[name]]
                    visit(structure.reward_class[name], (now[name], taken[name]))
                needed = [n for n in now if any(structure.nodes[c].layer > layer for c in graph.succ[n])]
                later = value(
                    layer + 1, tuple((n, now[n]) for n in needed), tuple((n, taken[n]) for n in needed)
                )
                best = max(best, reward + later)
            total += best * math.prod(row[state] for row, state in zip(rows, joint, strict=True))
        return total

    return value(0, (), ())


def random_log(graph, mdp, episodes, seed=0):
    """A log of uniformly random legal play, with integer labels."""
    rng, structure, rows = np.random.default_rng(seed), mdp.structure, []
    for episode in range(episodes):
        states, actions = {}, {}
        for name, node in structure.nodes.items():
            row = mdp.transitions[structure.transition_class[name]][
                context(graph, structure, name, states, actions)
            ]
            states[name] = rng.choice(len(row), p=row)
            actions[name] = rng.choice(np.flatnonzero(node.legal[states[name]]))
            mean = mdp.rewards[structure.reward_class[name]][states[name], actions[name]]
            rows.append((episode, name, states[name], actions[name], rng.normal(mean, mdp.reward_noise)))
    return pd.DataFrame(rows, columns=["episode", "node", "state", "action", "reward"])
