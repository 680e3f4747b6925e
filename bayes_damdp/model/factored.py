"""The known part of a factored MDP (Xu and Tewari, section 2.2): variables, scopes and classes."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model.classes import Range, own_key
from bayes_damdp.model.display import Described, Listing, Part, by_class, listed, shape
from bayes_damdp.model.labels import (
    Label,
    Space,
    by_name,
    counted,
    digest,
    from_json,
    space,
    spell,
    text,
    to_json,
)
from bayes_damdp.model.layout import Layout
from bayes_damdp.model.nodes import class_name
from bayes_damdp.model.scopes import Need, Parent, check_names, find_classes, read_scope, read_signal
from bayes_damdp.model.stages import Decision, Factor, Stage, factor
from bayes_damdp.model.wiring import Addresses, addresses

if TYPE_CHECKING:
    from bayes_damdp.model.factored_mdp import FactoredMDP

_BY_NAME = ("states", "actions", "transitions", "rewards", "signals", "classes", "initial")


class FactoredStructure(Described):
    """The known part of a system that never resets: its variables, and what each table depends on.

    Parameters
    ----------
    states, actions
        Each variable's values, by name: a count or a list of labels.
    transitions
        For each state variable, the scope of its next value: names of variables and signals, in the
        order of its table's axes.
    rewards
        For each separately observed reward term, its scope.
    share
        With ``"spaces"``, factors share a table when its axes have the same labels, and so do reward
        terms. ``"none"`` gives each its own.
    reward_range
        Bounds on one term's mean reward: one pair, or a pair per reward class.
    signals
        Summaries of one variable, by name: ``(variable, values)``, with a whole number from 0 for each
        of its labels. A machine that sees only whether it is the one being repaired can share its table.
    classes
        Class names for some state variables and reward terms, overriding ``share``.
    initial
        The label that each state variable starts with. By default, its first.

    Attributes
    ----------
    states, actions
        Each variable's labels. Arrays over variables follow this order.
    start
        The positions of the ``initial`` labels.
    transition_class, reward_class
        The class key of each state variable and reward term.
    classes
        Each class's axes and members, by key.

    Examples
    --------
    >>> FactoredStructure(
    ...     states={"a": 2, "b": 2},
    ...     actions={"fix": ["a", "b"]},
    ...     signals={"fix a": ("fix", [1, 0]), "fix b": ("fix", [0, 1])},
    ...     transitions={"a": ["a", "b", "fix a"], "b": ["b", "a", "fix b"]},
    ...     rewards={"output": ["b"]},
    ...     share="spaces",
    ...     reward_range=(0, 1),
    ... ).transition_class
    {'a': 'P(2|2,2,s2)', 'b': 'P(2|2,2,s2)'}
    """

    def __init__(
        self,
        states: Mapping[Label, Any],
        actions: Mapping[Label, Any],
        transitions: Mapping[Label, Sequence[Label]],
        rewards: Mapping[Label, Sequence[Label]],
        *,
        share: Literal["spaces", "none"],
        reward_range: Range | Mapping[str, Range],
        signals: Mapping[Label, tuple[Label, Sequence[int]]] | None = None,
        classes: Mapping[Label, str] | None = None,
        initial: Mapping[Label, Label] | None = None,
    ) -> None:
        if share not in ("spaces", "none"):
            raise unknown("value", share, ["spaces", "none"], "share")
        signals, classes = signals or {}, classes or {}
        check_names(states=states, actions=actions, rewards=rewards, signals=signals)
        self.share = share
        self.states, self.actions = (
            {name: space(values, f"the values of variable {name!r}") for name, values in group.items()}
            for group in (states, actions)
        )
        self.variables = self.states | self.actions
        self.sizes = tuple(map(len, self.variables.values()))
        given = by_name(initial or {}, self.states, "state variable", "initial", every=False)
        self.start = np.array(
            [self.index(n, from_json(given[n])) if n in given else 0 for n in self.states], np.int32
        )
        self.initial = {
            name: labels[at] for (name, labels), at in zip(self.states.items(), self.start, strict=True)
        }
        self._parents = {
            text(name): Parent(at, np.arange(len(labels), dtype=np.int32), labels, spell(labels))
            for at, (name, labels) in enumerate(self.variables.items())
        }
        self.signals = {name: read_signal(name, signal, self._parents) for name, signal in signals.items()}
        self._parents |= {text(name): parent for name, parent in self.signals.items()}
        scopes = by_name(transitions, self.states, "state variable", "transitions")
        self.transitions = {name: read_scope(name, scope, self._parents) for name, scope in scopes.items()}
        self.rewards = {name: read_scope(name, scope, self._parents) for name, scope in rewards.items()}
        for name in (name for name, scope in self.rewards.items() if not scope):
            raise InputError(
                f"the scope of {name!r} is empty: a reward that depends on nothing changes no decision"
            )
        self._scopes = self.rewards | self.transitions
        named = by_name(classes, self._scopes, "state variable or reward term", "classes", every=False)
        self._named = {name: class_name(name, key) for name, key in named.items()}
        needs = {
            name: Need(self.parents(name), self.states.get(name)) for name in (*self.states, *self.rewards)
        }
        keys = {name: self._named.get(name) or need.key(name, share) for name, need in needs.items()}
        self.transition_class = {name: keys[name] for name in self.states}
        self.reward_class = {name: keys[name] for name in self.rewards}
        self.layout = Layout(find_classes(needs, keys, reward_range))
        self.classes = self.layout.classes
        self.reward_range = {key: c.reward_range for key, c in self.classes.items() if c.reward_range}

    def __repr__(self) -> str:
        return (
            f"FactoredStructure({len(self.states)} state variables, {len(self.actions)} action variables, "
            f"{len(self.rewards)} reward terms, {len(self.classes)} classes)"
        )

    def _contents(self) -> list[Part]:
        return [self._outline(), by_class(self.classes.values(), shape=shape)]

    def _outline(self) -> Listing:
        roles = {"state": self.states, "action": self.actions, "reward": self.rewards}
        rows = (
            (name, role, listed(self.variables.get(name, ())), listed(self._scopes.get(name, ())))
            for role, names in roles.items()
            for name in names
        )
        return Listing(["name", "role", "values", "depends on"], rows, sum(map(len, roles.values())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FactoredStructure) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the whole declaration, so that equal structures share compiled code."""
        return digest(self.to_json())

    @property
    def state_shape(self) -> tuple[int, ...]:
        """How many values each state variable has."""
        return self.sizes[: len(self.states)]

    @property
    def action_shape(self) -> tuple[int, ...]:
        """How many values each action variable has."""
        return self.sizes[len(self.states) :]

    @property
    def joint_start(self) -> int:
        """The number of the first joint state, with the last variable varying fastest."""
        return int(np.ravel_multi_index(tuple(self.start), self.state_shape))

    @property
    def largest_scope(self) -> int:
        """The most contexts that any table has: the paper's L."""
        return max(table.size // table.outcomes for table in self.classes.values())

    @property
    def step_range(self) -> Range:
        """Bounds on the mean of one step's total reward."""
        low, high = np.sum([self.reward_range[key] for key in self.reward_class.values()], axis=0)
        return float(low), float(high)

    def parents(self, name: Label) -> list[Parent]:
        """Return the axes that a state variable's or a reward term's table is indexed by."""
        return [self._parents[text(parent)] for parent in self._scopes[name]]

    def positions(self, given: Mapping[Label, Label], variables: Mapping[Label, Space]) -> np.ndarray:
        """Return the position of the label given for each of ``variables``: `states` or `actions`."""
        what = "state" if variables is self.states else "action"
        labels = by_name(given, variables, f"{what} variable", f"the {what}s")
        return np.array([self.index(name, label) for name, label in labels.items()], np.int32)

    def index(self, variable: Label, label: Label) -> int:
        """Return the position of one of a variable's labels."""
        known = self._positions[variable]
        if text(label) not in known:
            raise unknown("value", label, known, f"variable {variable!r}")
        return known[text(label)]

    @cached_property
    def _positions(self) -> dict[Label, dict[str, int]]:
        return {
            name: {text(label): at for at, label in enumerate(labels)}
            for name, labels in self.variables.items()
        }

    @cached_property
    def codes(self) -> np.ndarray:
        """Every variable's and signal's position on its axis, as `addresses` reads them."""
        return np.concatenate([parent.code for parent in self._parents.values()])

    @cached_property
    def addresses(self) -> Addresses:
        """Where each reward term's cell lies in the model vector, and then each state variable's row."""
        edges = np.cumsum([0, *(len(parent.code) for parent in self._parents.values())])
        bases, keys = dict(zip(self._parents, edges, strict=False)), self.reward_class | self.transition_class
        terms = []
        for name, scope in self._scopes.items():
            shape = self.classes[keys[name]].shape
            terms.append(
                [
                    (self._parents[parent].variable, bases[parent], math.prod(shape[slot + 1 :]))
                    for slot, parent in enumerate(map(text, scope))
                ]
            )
        return addresses([self.layout.offsets[key] for key in keys.values()], terms)

    def locate(self, states: Any, actions: Any) -> tuple[Any, Any]:
        """Return the reward cells and the transition rows that NumPy or JAX states and actions read."""
        xp = states.__array_namespace__()
        found = self.addresses.find(xp.asarray(self.codes), xp.concat([states, actions], axis=-1))
        return found[..., : len(self.rewards)], found[..., len(self.rewards) :]

    @cached_property
    def stage(self) -> Stage:
        """The stage that is repeated. Its variables are the next states, the states, then the actions."""
        count = len(self.states)
        decisions = tuple(Decision(count + at, None, {}) for at in range(count, len(self.sizes)))
        return Stage(
            decisions,
            tuple(self._factor(name, key) for name, key in self.reward_class.items()),
            {at: self._factor(name, key, at) for at, (name, key) in enumerate(self.transition_class.items())},
        )

    def _factor(self, name: Label, key: str, *child: int) -> Factor:
        parents, count = self.parents(name), len(self.states)
        variables = sorted({parent.variable for parent in parents})
        grid = np.indices([self.sizes[variable] for variable in variables], sparse=True)
        cells = self.layout.cells([key]).reshape(self.classes[key].shape)
        read = cells[*(parent.code[grid[variables.index(parent.variable)]] for parent in parents)]
        return factor([*(count + variable for variable in variables), *child], np.asarray(read))

    def unshare(self, keys: Collection[str]) -> "FactoredStructure":
        """Return this structure with a table of their own for each member of the given classes."""
        declared = self._declaration()
        classes, ranges = dict(declared["classes"]), dict(self.reward_range)
        for table in map(self.layout.__getitem__, keys):
            ranges.pop(table.key, None)
            classes |= {name: own_key(table.key, name) for name in table.members}
            if table.reward_range:
                ranges |= {classes[name]: table.reward_range for name in table.members}
        declared.update(classes=classes, reward_range=ranges)
        return FactoredStructure(**declared)

    def restate(self, model: "FactoredMDP") -> np.ndarray:
        """Return the vector of a model with the same scopes whose classes are the same or coarser."""
        theirs = model.structure.transition_class | model.structure.reward_class
        return model.vector[model.structure.layout.cells(theirs[c.members[0]] for c in self.classes.values())]

    def to_json(self) -> dict[str, Any]:
        """Return the declaration as plain values, with each mapping from names as a list of pairs."""
        declared = self._declaration()
        return declared | {part: to_json(tuple(declared[part].items())) for part in _BY_NAME}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "FactoredStructure":
        """Undo `to_json`."""
        parts: dict[str, Any] = {part: dict(from_json(stored[part])) for part in _BY_NAME}  # type: ignore[call-overload]
        return FactoredStructure(**parts, share=stored["share"], reward_range=stored["reward_range"])

    def _declaration(self) -> dict[str, Any]:
        def short(group: Mapping[Label, Space]) -> dict[Label, Any]:
            return {
                name: len(v) if v == counted(len(v)) and spell(v) == str(len(v)) else v  # False equals 0
                for name, v in group.items()
            }

        names = list(self.variables)
        return {
            "states": short(self.states),
            "actions": short(self.actions),
            "transitions": self.transitions,
            "rewards": self.rewards,
            "signals": {name: (names[s.variable], (*s.code.tolist(),)) for name, s in self.signals.items()},
            "classes": self._named,
            "initial": self.initial,
            "share": self.share,
            "reward_range": self.reward_range,
        }
