"""Episodes and steps as the tables that `parse_log` reads."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_damdp.data.wide import reading_column
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, FactoredStructure, Network, Steps, Structure
from bayes_damdp.model.labels import Space, text

VOUCHED = "bayes_damdp.reward_span"


def to_log(structure: Network, seen: Episode | Steps) -> pd.DataFrame:
    """Return the log of some episodes or steps.

    Their rewards were simulated or already accepted, so the frame's ``attrs`` vouch for that span.
    """
    match structure, seen:
        case FactoredStructure() as factored, Steps() as steps:
            columns = _of_steps(factored, steps)
        case Structure() as graph, Episode() as episodes:
            columns = _of_episodes(graph, episodes)
        case _:
            raise InputError(f"{type(seen).__name__} is no record of a {type(structure).__name__}")
    frame, rewards = pd.DataFrame(columns).infer_objects(), np.asarray(seen.rewards, float)
    if len(rewards := rewards[~np.isnan(rewards)]):
        frame.attrs[VOUCHED] = float(rewards.min()), float(rewards.max())
    return frame


def _of_episodes(structure: Structure, episodes: Episode) -> dict[str, np.ndarray]:
    """Where nodes have bins, a column ``reading`` keeps readings apart from labels."""
    nodes, count = structure.wiring.nodes, len(episodes.states)
    columns = {
        "episode": np.repeat(np.arange(count), len(nodes)),
        "node": _labelled([(node.name,) for node in nodes], np.zeros((count, len(nodes)), int)),
        "state": _labelled([node.states for node in nodes], episodes.states),
        "action": _labelled([node.actions for node in nodes], episodes.actions),
        "reward": np.asarray(episodes.rewards, float).ravel(),
    }
    if any(node.bins is not None for node in nodes):
        known = np.nan if episodes.readings is None else episodes.readings
        columns["reading"] = np.broadcast_to(known, (count, len(nodes))).ravel()
    if structure.endings:
        live = np.ravel(episodes.states != structure.endings.ended_state)
        columns = {name: values[live] for name, values in columns.items()}
    return columns


def _of_steps(structure: FactoredStructure, steps: Steps) -> dict[str, np.ndarray]:
    """An added row holds the states that a run of steps ended in, and a step is skipped before the next."""
    states, actions, rewards, following = map(np.asarray, steps[:4])
    ends = np.flatnonzero(np.append((following[:-1] != states[1:]).any(1), True)) + 1
    skips = np.insert(np.zeros(len(states), int), ends, 1)
    columns = {"step": np.arange(len(skips)) + np.cumsum(skips) - skips}
    positions = np.hstack([np.insert(states, ends, following[ends - 1], 0), np.insert(actions, ends, -1, 0)])
    for (name, labels), at in zip(structure.variables.items(), positions.T, strict=True):
        columns[text(name)] = _labelled([labels], at[:, None])
    for name, paid in zip(
        structure.rewards, np.insert(rewards.astype(float), ends, np.nan, 0).T, strict=True
    ):
        columns[text(name)] = paid
    readings = np.full((len(skips), len(structure.states)), np.nan)
    if steps.readings is not None:
        readings[np.flatnonzero(skips == 0) + 1] = steps.readings  # a step's are those of the next row
    for variable in structure.state_variables:
        if variable.bins is not None:
            columns[reading_column(variable.name)] = readings[:, variable.column]
    return columns


def _labelled(spaces: Sequence[Space], positions: np.ndarray) -> np.ndarray:
    """Return, row after row, the labels at positions that have a column for each space; None for -1."""
    labels = pd.Series([label for space in spaces for label in (*space, None)], dtype=object).to_numpy()
    sizes = np.array([len(space) + 1 for space in spaces])
    return labels.take((np.cumsum(sizes) - sizes + np.asarray(positions) % sizes).ravel())
