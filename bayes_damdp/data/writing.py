"""Episodes and steps as the tables that `parse_log` reads."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_damdp.data.wide import reading_column
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, FactoredStructure, Network, Steps, Structure, Variable
from bayes_damdp.model.labels import Label, text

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
    count, nodes = np.shape(episodes.states)
    numbers, (states, actions, context) = _numbers(structure, episodes), structure.columns
    columns = {
        "episode": np.repeat(np.arange(count), nodes),
        "node": np.tile(_objects(structure.nodes), count),
        "state": _cells(structure.state_variables, episodes.states, numbers[:, states]),
        "action": _cells(structure.action_variables, episodes.actions, numbers[:, actions]),
        "reward": np.asarray(episodes.rewards, float).ravel(),
    }
    if any(binned := [one.bins is not None and not one.interval for one in structure.state_variables]):
        columns["reading"] = np.where(binned, numbers[:, states], np.nan).ravel()
    columns |= _context(structure, np.repeat(numbers[:, context], nodes, 0))
    if structure.endings:
        live = np.ravel(episodes.states != structure.endings.ended_state)
        columns = {name: values[live] for name, values in columns.items()}
    return columns


def _of_steps(structure: FactoredStructure, steps: Steps) -> dict[str, np.ndarray]:
    """An added row holds the states that a run of steps ended in, and a step is skipped before the next."""
    states, actions, rewards, following = map(np.asarray, steps[:4])
    reached, own = np.split(_numbers(structure, steps), [states.shape[1]], axis=1)
    breaks = (following[:-1] != states[1:]) | (np.abs(reached[:-1] - own[1:, : states.shape[1]]) > 0)
    ends = np.flatnonzero(np.append(breaks.any(1), True)) + 1
    skips = np.insert(np.zeros(len(states), int), ends, 1)
    positions = np.hstack([np.insert(states, ends, following[ends - 1], 0), np.insert(actions, ends, -1, 0)])
    numbers, after = np.insert(own, ends, np.nan, 0), np.flatnonzero(skips == 0) + 1
    numbers[after, : states.shape[1]] = np.where(
        np.isnan(reached), numbers[after, : states.shape[1]], reached
    )
    columns = {"step": np.arange(len(skips)) + np.cumsum(skips) - skips}
    for at, variable in enumerate((*structure.state_variables, *structure.action_variables)):
        columns[text(variable.name)] = _cells([variable], positions[:, [at]], numbers[:, [at]])
    paid = np.insert(rewards.astype(float), ends, np.nan, 0)
    columns |= zip(map(text, structure.rewards), paid.T, strict=True)
    for variable in structure.state_variables:
        if variable.name in structure.bins:
            columns[reading_column(variable.name)] = numbers[:, variable.column]
    return columns | _context(structure, numbers[:, positions.shape[1] :])


def _numbers(structure: Network, seen: Episode | Steps) -> np.ndarray:
    """Return a record's readings with all of `Network.columns`, and NaN for what it lacks."""
    numbers = np.full((len(seen.states), structure.columns.width), np.nan)
    if seen.readings is not None:
        numbers[:, : seen.readings.shape[1]] = seen.readings
    return numbers


def _context(structure: Network, context: np.ndarray) -> dict[str, np.ndarray]:
    return {
        text(one.name): values
        if one.interval
        else _objects([*one.labels, None]).take(np.nan_to_num(values, nan=-1).astype(int))
        for one, values in zip(structure.context_variables, context.T, strict=True)
    }


def _cells(variables: Sequence[Variable], positions: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return, row after row, each variable's label or, if it is real, its number. Unknown ones are None."""
    labels = _objects(label for one in variables for label in (*one.labels, None))
    sizes = np.array([len(one.labels) + 1 for one in variables])
    cells = labels.take(np.cumsum(sizes) - sizes + np.asarray(positions) % sizes)
    real = np.array([one.interval is not None for one in variables]) & ~np.isnan(numbers)
    cells[real] = numbers[real]
    return cells.ravel()


def _objects(labels: Iterable[Label]) -> np.ndarray:
    return np.fromiter(labels, object)
