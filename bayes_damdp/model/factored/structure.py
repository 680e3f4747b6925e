"""The factored front end (Xu and Tewari, section 2.2): variables, scopes, classes, and their tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model.addresses import Addresses, addresses
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.candidates import Edge, read_candidates
from bayes_damdp.model.classes import MAX_TABLE_CELLS, Configurations
from bayes_damdp.model.display import Listing, Part, listed
from bayes_damdp.model.factored.constraints import AtMost, Constraints, Legal
from bayes_damdp.model.factored.reachable import in_steps
from bayes_damdp.model.factored.scopes import check_names, check_size, read_scope, read_signal, summand
from bayes_damdp.model.factored.stage import build_stage, possible_rows
from bayes_damdp.model.intervals import Interval
from bayes_damdp.model.labels import (
    Label,
    Space,
    by_name,
    digest,
    from_json,
    space,
    spell,
    stated,
    text,
    to_json,
)
from bayes_damdp.model.naming import class_name, own_key
from bayes_damdp.model.network import Network, Share
from bayes_damdp.model.reachable import Reachable, support_of
from bayes_damdp.model.readings import read_context
from bayes_damdp.model.records import Episode, Steps
from bayes_damdp.model.stages import Stage
from bayes_damdp.model.table_class import Range
from bayes_damdp.model.tables import Given, Tables
from bayes_damdp.model.variables import Conditional, Kind, Parent, Variable, on_grid, read_bins

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_BY_NAME = ("states", "actions", "transitions", "rewards", "signals", "classes", "initial", "bins", "legal")
_WIRING = ("states", "actions", "transitions", "rewards", "signals", "legal", "at_most")


class FactoredStructure(Network):
    """The known part of a system that never resets: its variables, and what each table depends on.

    Parameters
    ----------
    states, actions
        Each variable's values, by name: a count, a list of labels or an `Interval`.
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
        With a list of state variables, it is the sum of their values, such as how many neighbours are down.
    classes
        Class names for some state variables and reward terms, overriding ``share``.
    initial
        The label that each state variable starts with. By default, its first.
    bins
        For some state variables, the increasing edges between their labels, which turn a numeric reading
        into one.
    legal
        For some action variables, ``(names, mask)``: the state variables that decide which labels it may
        take, and a Boolean array over those and then its labels.
    at_most
        Budgets, each ``(limit, {action variable: labels})``: in one step, no more than ``limit`` of those
        variables may take one of those labels.
    context
        What is known before a step and is not controlled, by name: an `Interval` or a list of labels.
        Every transition and reward may depend on it.
    points
        How many points of each `Interval` the tables have that a learning loop plans on and that reports
        show. By default 33, or fewer where a table would be large. `plan` refines the grid by itself.
    candidates
        What else may be in the transitions' scopes, to be learned: ``"all"`` the state variables, or a list
        of (variable or signal, state variable).
    max_parents
        The most candidates that one scope can take.

    Attributes
    ----------
    states, actions
        Each variable's labels. Arrays over variables follow this order.
    start
        The positions of the ``initial`` labels.
    transition_class, reward_class
        The name of the class of each state variable and reward term.
    classes
        Each class's axes and members. Its name, its signature or a member finds it.
    constraints
        ``legal`` and ``at_most`` by position, for planners.

    Examples
    --------
    >>> bd.FactoredStructure(
    ...     states={"a": 2, "b": 2},
    ...     actions={"fix": ["a", "b"]},
    ...     signals={"fix a": ("fix", [1, 0]), "fix b": ("fix", [0, 1])},
    ...     transitions={"a": ["a", "b", "fix a"], "b": ["b", "a", "fix b"]},
    ...     rewards={"output": ["b"]},
    ...     share="spaces",
    ...     reward_range=(0, 1),
    ... ).transition_class
    {'a': 'transition_a_b', 'b': 'transition_a_b'}
    """

    unit = "step"

    def __init__(
        self,
        states: Mapping[Any, int | Sequence[Label] | Interval],
        actions: Mapping[Any, int | Sequence[Label] | Interval],
        transitions: Mapping[Any, Sequence[Label]],
        rewards: Mapping[Any, Sequence[Label]],
        *,
        share: Share,
        reward_range: Range | Mapping[Any, Range],
        signals: Mapping[Any, tuple[Label | Sequence[Label], Sequence[int]]] | None = None,
        classes: Mapping[Any, str] | None = None,
        initial: Mapping[Any, Label] | None = None,
        bins: Mapping[Any, ArrayLike] | None = None,
        legal: Legal | None = None,
        at_most: AtMost | None = None,
        context: Mapping[Any, int | Sequence[Label] | Interval] | None = None,
        points: int | None = None,
        candidates: str | Iterable[Edge] | None = None,
        max_parents: int = 3,
    ) -> None:
        def declare(points: int) -> list[Conditional]:
            self._declare(states, actions, bins or {}, initial or {}, points)
            self._connect(transitions, rewards, signals or {}, classes or {})
            terms = [Variable(name, "reward", (), at, "reward term") for at, name in enumerate(self.rewards)]
            return [
                self._conditional(c, self._scopes[c.name], share) for c in (*terms, *self.state_variables)
            ]

        check_names(states=states, actions=actions, rewards=rewards, signals=signals or {})
        self.points, conditionals = on_grid(declare, points)
        self.context_variables = read_context(context, [*states, *actions, *rewards, *self.signals])
        self.constraints = Constraints(
            self.state_variables, self.action_variables, legal or {}, at_most or ()
        )
        self.legal, self.at_most = self.constraints.declared()
        check_size(conditionals)
        super().__init__(conditionals, share, reward_range)
        if candidates is not None:
            self.candidates = read_candidates(
                candidates,
                self._checked_limit(max_parents),
                {"all": lambda _: self.states},
                lambda _: [*self.variables, *self.signals],
                self.transitions,
                certain_count=False,
            )

    def _connect(
        self,
        transitions: Mapping[Label, object],
        rewards: Mapping[Label, object],
        signals: Mapping[Label, object],
        classes: Mapping[Label, str],
    ) -> None:
        """Read the signals, the scopes and the names of classes."""
        self._parents = {text(n): Parent(text(n), (one,), one.labels) for n, one in self._variables.items()}
        self.signals = {name: read_signal(name, signal, self._parents) for name, signal in signals.items()}
        self._parents |= {parent.name: parent for parent in self.signals.values()}
        scopes = by_name(transitions, self.states, "state variable", "transitions")
        self.transitions = {name: read_scope(name, scope, self._parents) for name, scope in scopes.items()}
        self.rewards = {name: read_scope(name, scope, self._parents) for name, scope in rewards.items()}
        for name in (name for name, scope in self.rewards.items() if not scope):
            raise InputError(
                f"the scope of {name!r} is empty: a reward that depends on nothing changes no decision"
            )
        self._scopes = self.rewards | self.transitions
        named = by_name(classes, self._scopes, "state variable or reward term", "classes", every=False)
        self._named = {name: class_name(f"the class of {name!r}", given) for name, given in named.items()}

    def _declare(
        self,
        states: Mapping[Label, object],
        actions: Mapping[Label, object],
        bins: Mapping[Label, ArrayLike],
        initial: Mapping[Label, Label],
        points: int,
    ) -> None:
        """Read the variables and where they start."""
        self.states, self.actions = (
            {
                name: space(values, f"the values of variable {name!r}", points)
                for name, values in group.items()
            }
            for group in (states, actions)
        )
        self.variables = self.states | self.actions
        self.sizes = tuple(map(len, self.variables.values()))
        given = by_name(bins, self.states, "state variable", "bins", every=False)
        self.state_variables = tuple(
            Variable(name, "state", labels, at, "variable", read_bins(given.get(name), labels, repr(name)))
            for at, (name, labels) in enumerate(self.states.items())
        )
        self.action_variables = tuple(
            Variable(name, "action", labels, at, "variable")
            for at, (name, labels) in enumerate(self.actions.items())
        )
        self.bins = {one.name: one.bins for one in self.state_variables if given.get(one.name) is not None}
        self._variables = {one.name: one for one in (*self.state_variables, *self.action_variables)}
        first = by_name(initial, self.states, "state variable", "initial", every=False)
        self.start = np.array(
            [self.index(n, from_json(first[n])) if n in first else 0 for n in self.states], np.int32
        )
        self.initial = {one.name: one.labels[self.start[one.column]] for one in self.state_variables}
        self.initial |= {n: self._variables[n].number(first[n]) for n in first if self._variables[n].interval}

    def possible_parents(self, member: Label) -> Iterable[Label]:
        return self.variables

    def scope(self, member: Label, added: Iterable[Label] = ()) -> tuple[Label, ...]:
        certain = self.transitions[self.conditional(member, "transition").member]
        new = set(map(text, read_scope(member, list(added), self._parents))) - set(map(text, certain))
        return (*certain, *(name for name in (*self.variables, *self.signals) if text(name) in new))

    def _given(self, member: Label, scope: Sequence[Label]) -> Conditional:
        return self._conditional(self.conditional(member).child, scope, self.share)

    def _rewired(self, scopes: Mapping[Label, Sequence[Label]], classes: Mapping[Label, str]) -> Self:
        transitions, named = {**self.transitions, **scopes}, {**self._named, **classes}
        return self._redeclared(transitions=transitions, classes=named, candidates=None)

    @cached_property
    def _variables_fingerprint(self) -> str:
        stored = self.to_json()
        return digest(
            *map(stored.get, ("states", "actions", "legal", "at_most", "context", "points")),
            list(map(text, self.rewards)),
        )

    def _conditional(self, child: Variable, scope: Sequence[Label], share: Share) -> Conditional:
        parents = tuple(self._parents[text(name)] for name in scope)
        given = ",".join(spell(p.labels) if p.signal is None else f"s{len(p.labels)}" for p in parents)
        form = f"R({given})" if child.role == "reward" else f"P({spell(child.labels)}|{given})"
        derived = form if share == "spaces" else own_key(form[0], child.name)
        return Conditional(child, parents, form, self._named.get(child.name) or derived)

    def configurations(self, members: Sequence[Conditional]) -> Configurations:
        return possible_rows(members, self.constraints)

    def __repr__(self) -> str:
        return (
            f"FactoredStructure({len(self.states)} state variables, {len(self.actions)} action variables, "
            f"{len(self.rewards)} reward terms, {len(self.classes)} classes)"
        )

    def _contents(self) -> list[Part]:
        return [*super()._contents(), *self.constraints.sentences()]

    def _outline(self) -> Listing:
        roles = {"state": self.states, "action": self.actions, "reward": self.rewards}
        rows = (
            (name, role, listed(self.variables.get(name, ())), listed(self._scopes.get(name, ())))
            for role, names in roles.items()
            for name in names
        )
        return Listing(["name", "role", "values", "depends on"], rows, sum(map(len, roles.values())))

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.to_json())

    @cached_property
    def wiring_fingerprint(self) -> str:
        stored = self.to_json()
        return digest(*map(stored.get, _WIRING), *[self.points] * bool(self.points))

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
        """The most rows that any table has: the paper's L."""
        return max(table.size // table.outcomes for table in self.classes.values())

    @property
    def step_range(self) -> Range:
        """Bounds on the mean of one step's total reward."""
        low, high = np.sum([self.reward_range[key] for key in self.reward_class.values()], axis=0)
        return float(low), float(high)

    def number(self, variable: Variable) -> int:
        """Return a variable's place among the states and then the actions."""
        return variable.column + len(self.states) * (variable.role == "action")

    def positions(self, given: Mapping[Label, Label], variables: Mapping[Label, Space]) -> np.ndarray:
        """Return the position of the label or reading given for each of `states` or of `actions`."""
        what = "state" if variables is self.states else "action"
        values = by_name(given, variables, f"{what} variable", f"the {what}s")
        return np.array([self._variables[name].position(value) for name, value in values.items()], np.int32)

    def index(self, variable: Label, label: Label) -> int:
        """Return the position of one of a variable's labels."""
        return self._variables[variable].index(label)

    @cached_property
    def codes(self) -> np.ndarray:
        """Every variable's and signal's position on its axis, as `addresses` reads them."""
        return np.concatenate([summand(parent) for parent in self._parents.values()])

    @cached_property
    def addresses(self) -> Addresses:
        """Where each reward term's entry lies in the model vector, and then each state variable's row."""
        edges = np.cumsum([0, *(len(summand(parent)) for parent in self._parents.values())])
        bases, terms = dict(zip(self._parents, edges, strict=False)), []
        for conditional in self.conditionals:
            shape = self.layout[conditional.signature].shape
            terms.append(
                [
                    (self.number(variable), bases[parent.name], math.prod(shape[slot + 1 :]))
                    for slot, parent in enumerate(conditional.parents)
                    for variable in parent.variables
                ]
            )
        return addresses([self.layout.offsets[one.signature] for one in self.conditionals], terms)

    def locate[A: Array](self, states: A, actions: Array) -> tuple[A, A]:
        """Return the reward entries and the transition rows that NumPy or JAX states and actions read."""
        xp = states.__array_namespace__()
        found = self.addresses.find(xp.asarray(self.codes), xp.concat([states, actions], axis=-1))
        return found[..., : len(self.rewards)], found[..., len(self.rewards) :]

    def joint_moves(self, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the chance of each joint next state in model vectors, given rows as `locate` finds them."""
        joint = np.ones((*vectors.shape[:-1], *rows.shape[:-1], 1))
        for at, size in enumerate(self.state_shape):
            moves = vectors[..., rows[..., at, None, None] + np.arange(size)]
            joint = (joint[..., None] * moves).reshape(*joint.shape[:-1], -1)
        return joint

    def _visited(self, record: Episode | Steps) -> tuple[Array, Array, Array]:
        if not isinstance(record, Steps):
            raise InputError("a factored MDP is observed in Steps, not in episodes")
        xp = record.states.__array_namespace__()
        values = xp.concat([record.states, record.actions], axis=-1)
        found = self.addresses.find_known(xp.asarray(self.codes), values)
        return found[..., : len(self.rewards)], found[..., len(self.rewards) :], record.following

    def allowed(self, states: Array, actions: Array) -> Array:
        return self.constraints.allowed(states, actions)

    def _refusal(self, states: np.ndarray, actions: np.ndarray) -> str:
        return self.constraints.refusal(states, actions)

    def model(
        self, vector: Array, distributions: "Mapping[str, Distribution] | None" = None
    ) -> "FactoredMDP":
        return FactoredMDP.from_vector(self, vector, distributions)

    def reachable(self, vector: np.ndarray | None = None) -> Reachable:
        return in_steps(self.start, self.layout, self.conditionals, support_of(self.layout, vector))

    @cached_property
    def stage(self) -> Stage:
        """The stage that is repeated. Its variables are the next states, the states, then the actions.

        The decisions' penalties hold ``legal``, and not ``at_most``.
        """
        return build_stage(
            self.conditionals, self.layout, self.constraints, len(self.states), len(self.actions)
        )

    def _regrouped(self, signatures: Mapping[tuple[Kind, Label], str], ranges: Mapping[str, Range]) -> Self:
        classes = self._named | {name: signature for (_, name), signature in signatures.items()}
        return self._redeclared(classes=classes, reward_range=ranges)

    def _redeclared(self, **changes: Any) -> Self:
        return type(self)(**self._declaration() | changes)

    def to_json(self) -> dict[str, Any]:
        """Return the declaration as plain values, with each mapping from names as a list of pairs."""

        def plain(value: object) -> object:
            if isinstance(value, Mapping | tuple):
                return [plain(part) for part in (value.items() if isinstance(value, Mapping) else value)]
            return value.tolist() if isinstance(value, np.ndarray) else to_json(value)

        return {
            part: one if part == "reward_range" else plain(one) for part, one in self._declaration().items()
        }

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "FactoredStructure":
        """Undo `to_json`."""
        parts: dict[str, Any] = {part: stored.get(part) for part in ("share", "reward_range", "points")}
        parts["at_most"] = [(limit, _pairs(labels)) for limit, labels in stored.get("at_most", ())]
        parts |= {part: _pairs(stored.get(part, ())) for part in (*_BY_NAME, "context")}
        parts |= {part: stored[part] for part in ("candidates", "max_parents") if part in stored}
        return FactoredStructure(**parts)

    def _declaration(self) -> dict[str, Any]:
        return {
            "states": {name: stated(labels) for name, labels in self.states.items()},
            "actions": {name: stated(labels) for name, labels in self.actions.items()},
            "transitions": self.transitions,
            "rewards": self.rewards,
            "signals": {name: _stated(signal) for name, signal in self.signals.items()},
            "classes": self._named,
            "initial": self.initial,
            **self._options(bins=self.bins, legal=self.legal, at_most=self.at_most),
        }


def _stated(signal: Parent) -> tuple[Label, tuple[int, ...]]:
    names = tuple(one.name for one in signal.variables)
    return names if len(names) > 1 else names[0], tuple(summand(signal).tolist())


def _pairs(stored: Sequence[Sequence[object]]) -> dict[Label, Any]:
    return {from_json(name): from_json(value) for name, value in stored}


class FactoredMDP(Tables[FactoredStructure]):
    """A factored Markov decision process that never resets (Xu and Tewari, section 2.2).

    Each state variable moves independently given its scope, and a step's reward is the sum of the terms.

    In place of a table, a class may have a function. It gets ``at``, as that of a `priors.Model` does, and
    returns the child's NumPyro distribution, or else the real state or the mean reward itself.

    Parameters
    ----------
    structure
        The variables, scopes and classes.
    transitions
        A table per transition class, by its name or by a member, with an axis for each name in the scope
        and then the next value.
    rewards
        Likewise per reward class, an array of means with an axis for each name in the scope, or a NumPyro
        distribution with that batch shape.
    reward_noise
        The standard deviation of Normal noise on the rewards given as arrays.
    context
        What `run` draws some context variables from, by name: a NumPyro distribution for an `Interval`, or a
        probability for each label. By default they are uniform.

    Attributes
    ----------
    transitions, rewards
        Read-only tables by class, which a member's name also finds; ``rewards`` holds means.
    vector
        All the tables, laid out by ``structure.layout``.

    Examples
    --------
    >>> scopes = {"pump": ["pump", "fix"]}, {"output": ["pump"]}
    >>> structure = bd.FactoredStructure(
    ...     {"pump": 2}, {"fix": 2}, *scopes, share="none", reward_range=(0, 1)
    ... )
    >>> moves = [[[1, 0], [0, 1]], [[0.1, 0.9], [0, 1]]]
    >>> bd.FactoredMDP(structure, {"pump": moves}, {"output": [0, 1]}).rewards["output"]
    array([0., 1.])
    """

    def __init__(
        self,
        structure: FactoredStructure,
        transitions: Given | None = None,
        rewards: Given | None = None,
        reward_noise: float = 0.0,
        context: Mapping[Any, object] | None = None,
    ) -> None:
        if not isinstance(structure, FactoredStructure):
            raise InputError(f"a FactoredMDP needs a FactoredStructure first, not {type(structure).__name__}")
        super().__init__(structure, transitions, rewards, reward_noise, context)

    def flat(self) -> "FactoredMDP":
        """Return the ordinary MDP with the same mean rewards: see `flat_structure`."""
        flat, (paid, rows) = flat_structure(self.structure), self.structure.locate(*_joint(self.structure))
        moves = self.structure.joint_moves(self.vector, rows)
        return FactoredMDP(flat, {"P": moves}, {"R": self.vector[paid].sum(-1)})


@lru_cache(maxsize=16)
def flat_structure(structure: FactoredStructure) -> FactoredStructure:
    """Return the structure with one ``state``, one ``action`` and one summed ``reward``.

    Joint values are numbered with the last variable varying fastest. The classes are ``P`` and ``R``.
    """
    states, actions = math.prod(structure.state_shape), math.prod(structure.action_shape)
    if states * actions * (states + 1) > MAX_TABLE_CELLS:
        raise InputError(
            f"as a flat MDP this has {states:,} states and {actions:,} actions, so its transition table "
            f"would pass the limit of {MAX_TABLE_CELLS:,} entries"
        )
    return FactoredStructure(
        {"state": states},
        {"action": actions},
        {"state": ["state", "action"]},
        {"reward": ["state", "action"]},
        share="none",
        reward_range=structure.step_range,
        classes={"state": "P", "reward": "R"},
        initial={"state": structure.joint_start},
        legal={"action": (["state"], structure.allowed(*_joint(structure)))}
        if structure.constraints
        else None,
    )


def _joint(structure: FactoredStructure) -> list[np.ndarray]:
    """Return the state variables and the action variables at each joint state and joint action."""
    grid = np.indices(structure.sizes).reshape(len(structure.sizes), math.prod(structure.state_shape), -1)
    return np.split(grid.transpose(1, 2, 0), [len(structure.states)], axis=-1)
