"""The large random problems that the planners are measured on."""

import networkx as nx
import numpy as np

import bayes_damdp as bd


def random_problem(graph: nx.DiGraph, seed: int = 0) -> bd.DAMDP:
    """Three states and actions; Dirichlet(0.3) rows per in-degree; reward 0.4 x state + 0.2 x uniform."""
    nx.set_node_attributes(graph, 3, "states")
    nx.set_node_attributes(graph, 3, "actions")
    structure, rng = bd.Structure(graph, share="spaces", reward_range=(0, 1)), np.random.default_rng(seed)
    rewards = {"R(3x3)": 0.4 * np.arange(3)[:, None] + 0.2 * rng.random((3, 3))}
    shapes = sorted({table.shape for table in structure.classes.values() if table.kind == "transition"})
    rows = {shape: rng.dirichlet(np.full(3, 0.3), shape[:-1]) for shape in shapes}
    transitions = {
        key: rows[table.shape] for key, table in structure.classes.items() if table.kind != "reward"
    }
    return bd.DAMDP(structure, transitions, rewards, reward_noise=0.1)


def lattice(width: int, depth: int) -> nx.DiGraph:
    """Node (t, i) has the parents (t - 1, i - 1) and (t - 1, i)."""
    cells = ((t, i) for t in range(1, depth) for i in range(width))
    return nx.DiGraph(((t - 1, j), (t, i)) for t, i in cells for j in (i - 1, i) if j >= 0)


def out_forest(nodes: int, seed: int = 0) -> nx.DiGraph:
    rng, graph = np.random.default_rng(seed), nx.empty_graph(nodes, nx.DiGraph)
    graph.add_edges_from((int(rng.integers(child)), child) for child in range(10, nodes))
    return graph


def in_tree(nodes: int) -> nx.DiGraph:
    return nx.DiGraph((parent, (parent - 1) // 2) for parent in range(1, nodes))


def random_dag(nodes: int, seed: int = 0) -> nx.DiGraph:
    """Each node has up to three parents, drawn from all the earlier ones."""
    rng, graph = np.random.default_rng(seed), nx.empty_graph(nodes, nx.DiGraph)
    for child in range(1, nodes):
        graph.add_edges_from((int(parent), child) for parent in rng.integers(child, size=rng.integers(1, 4)))
    return graph
