"""The known part of a factored MDP (Xu and Tewari, section 2.2): variables, scopes and classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.structure import arrays
from bayes_damdp.structure.classes import own_key, reward_ranges
from bayes_damdp.structure.labels import Label, Space, counted, digest, from_json, space, spell, text, to_json
from bayes_damdp.structure.layout import Axis, Layout, TableClass
from bayes_damdp.structure.nodes import MAX_TABLE_CELLS, class_name
from bayes_damdp.structure.stages import Decision, Factor, Stage, factor
from bayes_damdp.structure.wiring import Addresses, addresses

if TYPE_CHECKING:
    from bayes_damdp.structure.factored_mdp import FactoredMDP

type Range = tuple[float, float]


class Steps(NamedTuple):
    """Steps of a trajectory. The last axis of each array runs over the variables or the reward terms.

    States and actions are positions among the labels, or -1 where unknown; an unknown reward is NaN.
    ``following`` holds the states that the step led to.
    """

    states: Any
    actions: Any
    rewards: Any
    following: Any


class Parent(NamedTuple):
    """One axis of a table: a variable's number, and the position on the axis for each of its values."""

    variable: int
    code: np.ndarray
    labels: Space
    spelling: str


class FactoredStructure:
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
        _check_names(states=states, actions=actions, rewards=rewards, signals=signals)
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
        self.signals = {name: self._signal(name, signal) for name, signal in signals.items()}
        self._parents |= {text(name): parent for name, parent in self.signals.items()}
        scopes = by_name(transitions, self.states, "state variable", "transitions")
        self.transitions = {name: self._scope(name, scope) for name, scope in scopes.items()}
        self.rewards = {name: self._scope(name, scope) for name, scope in rewards.items()}
        self._scopes = self.rewards | self.transitions
        named = by_name(classes, self._scopes, "state variable or reward term", "classes", every=False)
        self._named = {name: class_name(name, key) for name, key in named.items()}
        self.transition_class = {name: self._key(name) for name in self.states}
        self.reward_class = {name: self._key(name) for name in self.rewards}
        self.layout = Layout(self._classes(reward_range))
        self.classes = self.layout.classes
        self.reward_range = {key: c.reward_range for key, c in self.classes.items() if c.reward_range}

    def __repr__(self) -> str:
        return (
            f"FactoredStructure({len(self.states)} state variables, {len(self.actions)} action variables, "
            f"{len(self.rewards)} reward terms, {len(self.classes)} classes)"
        )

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

    def observe(self, steps: Steps) -> tuple[Any, Any]:
        """Return the cell and the value of every reward, then of every transition, for `observe`."""
        xp = steps.states.__array_namespace__()
        known = xp.concat([steps.states, steps.actions], axis=-1) >= 0
        explained = (known[..., self.addresses.owner] | (self.addresses.stride == 0)).all(-1)
        paid, rows = self.locate(xp.maximum(steps.states, 0), xp.maximum(steps.actions, 0))
        seen = xp.concat([~xp.isnan(steps.rewards), steps.following >= 0], axis=-1)
        cells = xp.where(explained & seen, xp.concat([paid, rows + steps.following], axis=-1), -1)
        readings = xp.full(rows.shape, xp.nan, dtype=steps.rewards.dtype)
        return cells, xp.concat([steps.rewards, readings], axis=-1)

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
            return {name: len(v) if v == counted(len(v)) else v for name, v in group.items()}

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

    def _signal(self, name: Label, signal: Any) -> Parent:
        where = f"signal {name!r}"
        if isinstance(signal, str) or not isinstance(signal, Sequence) or len(signal) != 2:
            raise InputError(f"{where} must be a variable's name and a value for each of its labels")
        if (variable := text(from_json(signal[0]))) not in self._parents:
            raise unknown("variable", variable, self._parents, where)
        source = self._parents[variable]
        code = arrays.numbers(signal[1], f"the values of {where}", source.code.shape)
        if ((code < 0) | (code >= max(len(code), 2)) | (code % 1 != 0)).any():
            raise InputError(f"the values of {where} must be whole numbers from 0 to {max(len(code) - 1, 1)}")
        size = int(code.max()) + 1
        return Parent(source.variable, code.astype(np.int32), counted(size), f"s{size}")

    def _scope(self, name: Label, scope: Any) -> tuple[Label, ...]:
        where = f"the scope of {name!r}"
        if isinstance(scope, str) or not isinstance(scope, Sequence):
            raise InputError(f"{where} must be a list of names, not {scope!r}")
        scope = tuple(map(from_json, scope))
        for parent, repeats in Counter(map(text, scope)).items():
            if parent not in self._parents:
                raise unknown("variable or signal", parent, self._parents, where)
            if repeats > 1:
                raise InputError(f"{where} names {parent!r} twice")
        if not scope and name not in self.states:
            raise InputError(f"{where} is empty: a reward that depends on nothing changes no decision")
        return scope

    def _spelling(self, name: Label) -> str:
        given = ",".join(parent.spelling for parent in self.parents(name))
        return f"P({spell(self.states[name])}|{given})" if name in self.states else f"R({given})"

    def _key(self, name: Label) -> str:
        spelling = self._spelling(name)
        return self._named.get(name) or (spelling if self.share == "spaces" else own_key(spelling[0], name))

    def _classes(self, reward_range: Any) -> list[TableClass]:
        groups, tables, cells = defaultdict(list), [], 0
        for name, key in (self.transition_class | self.reward_class).items():
            groups[key].append(name)
            if (theirs := self._spelling(groups[key][0])) != self._spelling(name):
                raise InputError(
                    f"class {key!r}: {groups[key][0]!r} and {name!r} cannot share a table, since one needs "
                    f"{theirs} and the other {self._spelling(name)}"
                )
            sizes = {parent.variable: len(parent.code) for parent in self.parents(name)}
            declared = math.prod(len(parent.labels) for parent in self.parents(name))
            cells += max(math.prod(sizes.values()), declared) * len(self.states.get(name, [0]))
            if cells > MAX_TABLE_CELLS:
                raise InputError(
                    f"with that of {name!r}, the tables span more than {MAX_TABLE_CELLS:,} cells: "
                    "use smaller scopes"
                )
        ranges = reward_ranges(reward_range, list(dict.fromkeys(self.reward_class.values())))
        for key, members in groups.items():
            axes = [Axis(f"parent{slot}", p.labels) for slot, p in enumerate(self.parents(members[0]))]
            possible = np.ones([len(axis.labels) for axis in axes], bool)
            if key in ranges:
                tables.append(TableClass(key, "reward", tuple(axes), tuple(members), possible, ranges[key]))
            else:
                axes.append(Axis("state", self.states[members[0]]))
                tables.append(TableClass(key, "transition", tuple(axes), tuple(members), possible))
        return tables


_BY_NAME = ("states", "actions", "transitions", "rewards", "signals", "classes", "initial")


def by_name[Value](
    given: Mapping[Any, Value], names: Collection[Label], what: str, where: str, every: bool = True
) -> dict[Label, Value]:
    """Return a mapping in the order of ``names``, whose keys may be any labels written the same."""
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a mapping by {what}, not {type(given).__name__}")
    written, known = {text(name): value for name, value in given.items()}, {text(n): n for n in names}
    for name in written.keys() - known.keys():
        raise unknown(what, name, known, where)
    if every and len(written) < len(known):
        missing = next(name for spelt, name in known.items() if spelt not in written)
        raise InputError(f"{where}: {what} {missing!r} is missing")
    return {name: written[spelt] for spelt, name in known.items() if spelt in written}


def _check_names(**groups: Mapping[Label, Any]) -> None:
    for what, group in groups.items():
        if not isinstance(group, Mapping) or not (group or what == "signals"):
            raise InputError(f"{what} must be a mapping by name with at least one entry, not {group!r}")
    name, repeats = Counter(text(name) for group in groups.values() for name in group).most_common(1)[0]
    if repeats > 1:
        raise InputError(f"{name!r} names more than one variable, signal or reward term")
