"""Which joint actions a factored MDP allows, without listing them: masks by state, and budgets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.display import NAMED
from bayes_damdp.model.labels import Label, by_name, from_json, text
from bayes_damdp.model.variables import Variable

type Legal = Mapping[Label, tuple[Sequence[Label], object]]
type AtMost = Sequence[tuple[int, Mapping[Label, Sequence[Label]]]]

MAX_LISTED = 2**20
"""The most joint values that are listed to prove that every state has an action."""


class Mask(NamedTuple):
    """Which labels an action variable may take, over some state variables. Variables are given by column."""

    states: tuple[int, ...]
    action: int
    allowed: np.ndarray


class Budget(NamedTuple):
    """At most ``limit`` of some action variables, by column, may take a label that is ``counted``."""

    limit: int
    counted: Mapping[int, np.ndarray]


class Constraints:
    """The checked ``legal`` and ``at_most`` of a `FactoredStructure`. It is false if there are none."""

    def __init__(
        self, states: Sequence[Variable], actions: Sequence[Variable], legal: Legal, at_most: AtMost
    ) -> None:
        self._states, self._actions = states, actions
        named = {variable.name: variable for variable in actions}
        given = by_name(legal, named, "action variable", "legal", every=False)
        self.masks = [self._mask(named[name], entry) for name, entry in given.items()]
        if not _is_list(at_most):
            raise InputError(f"at_most must be a list of (limit, labels by action variable), not {at_most!r}")
        self.budgets = [_budget(entry, named) for entry in at_most]
        for witness in self._states_without_action():
            where = f" where {self._described(witness)}" if witness else ""
            raise InputError(f"no action is allowed{where}: every legal one is over a budget in at_most")

    def __bool__(self) -> bool:
        return bool(self.masks or self.budgets)

    def declared(self) -> tuple[Legal, AtMost]:
        """Return ``legal`` and ``at_most`` as a user would give them."""
        legal = {
            self._actions[action].name: (tuple(self._states[at].name for at in states), allowed)
            for states, action, allowed in self.masks
        }
        return legal, tuple(
            (limit, {self._actions[at].name: self._labels(at, mask) for at, mask in counted.items()})
            for limit, counted in self.budgets
        )

    def sentences(self) -> list[str]:
        """Say what each mask and each budget rules out."""
        said = []
        for states, at, allowed in self.masks:
            barred = [
                text(self._actions[at].labels[label])
                + " where " * bool(states)
                + self._described(dict(zip(states, state, strict=True)))
                for *state, label in np.argwhere(~allowed)[: NAMED + 1]
            ]
            said.append(f"Illegal for {self._actions[at].name}: {_first(barred)}")
        for limit, counted in self.budgets:
            uses = [
                f"{self._actions[at].name} = {label}"
                for at in counted
                for label in self._labels(at, counted[at])
            ]
            said.append(f"At most {limit} of: {_first(uses)}")
        return said

    def allowed(self, states: Array, actions: Array) -> Array:
        """Return whether the joint actions along the last axis are allowed. What is unknown, -1, passes."""
        xp = (actions if isinstance(states, np.ndarray) else states).__array_namespace__()
        fine = xp.ones(np.broadcast_shapes(states.shape[:-1], actions.shape[:-1]), bool)
        for mask in self.masks:
            fine &= _passes(mask.allowed, *(states[..., at] for at in mask.states), actions[..., mask.action])
        for limit, counted in self.budgets:
            spent = (xp.asarray(np.append(mask, False))[actions[..., at]] for at, mask in counted.items())
            fine &= sum(spent) <= limit
        return fine

    def refusal(self, states: np.ndarray, actions: np.ndarray) -> str:
        """Say why one joint action is not allowed."""
        for read, at, allowed in self.masks:
            if not _passes(allowed, *states[list(read)], actions[at]):
                action, state = self._actions[at], self._described({one: states[one] for one in read})
                open_ = ", ".join(map(text, self._labels(at, allowed[*states[list(read)]])[:8]))
                return (
                    f"{action}: action {action.labels[actions[at]]!r} is illegal"
                    f"{' where ' * bool(read)}{state}, which allows {open_}"
                )
        for limit, counted in self.budgets:
            over = [at for at, mask in counted.items() if actions[at] >= 0 and mask[actions[at]]]
            if len(over) > limit:
                taken = (f"{self._actions[at].name} = {self._actions[at].labels[actions[at]]}" for at in over)
                return f"at most {limit} of these may be taken at once: {', '.join(taken)}"
        return ""

    def over(self, variables: Sequence[Variable]) -> np.ndarray | None:
        """Return which joint values of some variables the constraints leave; None if none bears on them."""
        columns = {(variable.role, variable.column): axis for axis, variable in enumerate(variables)}
        acting = {variable.column for variable in variables if variable.role == "action"}
        masks = [mask for mask in self.masks if mask.action in acting]
        budgets = [budget for budget in self.budgets if len(acting & budget.counted.keys()) > budget.limit]
        if not masks and not budgets:
            return None
        grid = np.indices([len(variable.labels) for variable in variables], sparse=True)
        fine = np.ones([len(variable.labels) for variable in variables], bool)
        for states, action, allowed in masks:
            unread = tuple(axis for axis, at in enumerate(states) if ("state", at) not in columns)
            read = (grid[columns["state", at]] for at in states if ("state", at) in columns)
            fine &= allowed.any(unread)[*read, grid[columns["action", action]]]
        for limit, counted in budgets:
            fine &= sum(counted[at][grid[columns["action", at]]] for at in acting & counted.keys()) <= limit
        return fine

    def _mask(self, action: Variable, entry: object) -> Mask:
        where = f"the legal mask of {action}"
        if not (isinstance(entry, list | tuple) and len(entry) == 2 and _is_list(entry[0])):
            raise InputError(f"{where} must be a list of state variables and a mask over them and its labels")
        known, names = {text(one.name): one for one in self._states}, [text(from_json(n)) for n in entry[0]]
        for name in (name for name in names if name not in known):
            raise unknown("state variable", name, known, where)
        if len(set(names)) < len(names):
            raise InputError(f"{where} names a state variable twice")
        _check_discrete([action, *map(known.__getitem__, names)], "legal")
        shape = tuple(len(variable.labels) for variable in (*map(known.__getitem__, names), action))
        mask = Mask(tuple(known[n].column for n in names), action.column, arrays.mask(entry[1], where, shape))
        if not (open_ := mask.allowed.any(-1)).all():
            state = dict(zip(mask.states, np.unravel_index(open_.argmin(), shape[:-1]), strict=True))
            raise InputError(f"{action} has no legal action{' where ' * bool(state)}{self._described(state)}")
        return mask

    def _states_without_action(self) -> Iterator[dict[int, int]]:
        """Yield values of some state variables for which no action is allowed.

        Only an action variable that is sometimes left no label outside the budgets can be the cause. If
        those are too many to list, one greedy search for each budget finds the plain cases.
        """
        own, pressed = {mask.action: mask for mask in self.masks}, list[Mask]()
        for at in sorted({at for budget in self.budgets for at in budget.counted}):
            mask = own.get(at, Mask((), at, np.ones(len(self._actions[at].labels), bool)))
            costs = np.any([budget.counted[at] for budget in self.budgets if at in budget.counted], axis=0)
            pressed += [mask] * (not (mask.allowed & ~costs).any(-1).all())
        read = sorted({at for mask in pressed for at in mask.states})
        variables = [*(self._states[at] for at in read), *(self._actions[mask.action] for mask in pressed)]
        if len(variables) < 32 and math.prod(len(variable.labels) for variable in variables) <= MAX_LISTED:
            if (fine := self.over(variables)) is not None:
                stuck = ~fine.any(tuple(range(len(read), len(variables))))
                yield from (dict(zip(read, state, strict=True)) for state in np.argwhere(stuck))
            return
        for limit, counted in self.budgets:
            state, spent = dict[int, int](), 0
            for states, at, allowed in (mask for mask in pressed if mask.action in counted):
                for values in np.argwhere(~(allowed & ~counted[at]).any(-1)):
                    if all(state.get(one, value) == value for one, value in zip(states, values, strict=True)):
                        state, spent = state | dict(zip(states, values, strict=True)), spent + 1
                        break
                if spent > limit:
                    yield state

    def _labels(self, action: int, mask: np.ndarray) -> tuple[Label, ...]:
        return tuple(self._actions[action].labels[at] for at in np.flatnonzero(mask))

    def _described(self, state: Mapping[int, int | np.integer]) -> str:
        return ", ".join(f"{self._states[at].name} = {self._states[at].labels[v]}" for at, v in state.items())


def _budget(entry: object, actions: Mapping[Label, Variable]) -> Budget:
    if not (isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[1], Mapping)):
        raise InputError(f"each entry of at_most must be (limit, labels by action variable), not {entry!r}")
    counted = {}
    for name, labels in by_name(entry[1], actions, "action variable", "at_most", every=False).items():
        if not _is_list(labels):
            raise InputError(f"at_most needs a list of the labels of {name!r} that count, not {labels!r}")
        _check_discrete([actions[name]], "at_most")
        positions = [actions[name].index(from_json(label)) for label in labels]
        counted[actions[name].column] = np.isin(np.arange(len(actions[name].labels)), positions)
    return Budget(arrays.whole(entry[0], "a limit in at_most"), counted)


def _check_discrete(variables: Sequence[Variable], where: str) -> None:
    for variable in (one for one in variables if one.interval):
        raise InputError(f"{where} cannot read {variable}, which has an Interval: let the reward penalise")


def _first(parts: Sequence[str]) -> str:
    return "; ".join(parts[:NAMED]) + "; ..." * (len(parts) > NAMED) or "nothing"


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)


def _passes(allowed: np.ndarray, *positions: Array) -> Array:
    """Return a mask's entries at NumPy or JAX positions, and True wherever one of those is unknown."""
    xp = next((at for at in positions if not isinstance(at, np.ndarray | np.generic)), allowed)
    fine = xp.__array_namespace__().asarray(allowed)[*positions]
    for at in positions:
        fine = fine | (at < 0)
    return fine
