"""A structure with its tables."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.display import Described, Part, by_class, shape
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.layout import TableClass
from bayes_damdp.model.structure import Structure


class ByClass(dict[str, Any]):
    """A dict by class key, in which a member's name also finds its class's entry."""

    def __init__(self, entries: Any = (), members: Mapping[Label, str] | None = None) -> None:
        super().__init__(entries)
        self._members = members or {}

    def _key(self, name: Any) -> str | None:
        if name in self._members:
            return self._members[name]
        return next((key for member, key in self._members.items() if text(member) == text(name)), None)

    def __missing__(self, name: Label) -> Any:
        if (key := self._key(name)) is None:
            raise KeyError(name)
        return self[key]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._key(name) is not None

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class Tables(Described):
    """A checked table for each class of a structure: what a `DAMDP` and a `FactoredMDP` have in common."""

    drawn = False
    """Whether a prior or posterior drew it. Its rewards are then not held to ``reward_range``."""

    def __init__(
        self,
        structure: Any,
        transitions: Mapping[Any, Any] | None = None,
        rewards: Mapping[Any, Any] | None = None,
        reward_noise: float = 0.0,
    ) -> None:
        self.structure = structure
        self.reward_noise = float(arrays.numbers(reward_noise, "reward_noise", ()))
        if self.reward_noise < 0:
            raise InputError(f"reward_noise must not be negative, but is {reward_noise}")
        given = {
            "transition": _by_class(structure, "transition", transitions),
            "reward": _by_class(structure, "reward", rewards),
        }
        # Duck typing keeps NumPyro, and so JAX, out of a model made of arrays.
        self.distributions = {
            key: entry for key, entry in given["reward"].items() if hasattr(entry, "log_prob")
        }
        given["reward"] |= {key: _mean(key, entry) for key, entry in self.distributions.items()}
        checked = [_checked(table, given[table.kind]) for table in structure.classes.values()]
        self.vector = np.concatenate([table.ravel() for table in checked])
        self.vector.setflags(write=False)
        tables = {key: structure.layout.table(self.vector, key) for key in structure.classes}
        self.transitions, self.rewards = (
            ByClass({key: table for key, table in tables.items() if key in given[kind]}, members)
            for kind, members in (
                ("transition", structure.transition_class),
                ("reward", structure.reward_class),
            )
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.structure!r})"

    def _contents(self) -> list[Part]:
        def means(table: TableClass) -> str:
            if table.kind != "reward":
                return ""
            paid = self.rewards[table.key][tuple(map(slice, table.declared_shape))]
            return f"{paid.min():.4g} to {paid.max():.4g}"

        tables = by_class(self.structure.classes.values(), shape=shape, mean_rewards=means)
        return [self.structure._outline(), tables]

    @property
    def model(self) -> Self:
        """The model itself, so that it is a problem like any other."""
        return self

    @classmethod
    def from_vector(cls, structure: Any, vector: Any, distributions: Mapping[str, Any] | None = None) -> Self:
        """Build the model whose `vector` this is, with distributions for some reward classes."""
        vector = np.asarray(vector)
        tables: dict[str, dict[str, Any]] = {"transition": {}, "reward": {}}
        for key, table in structure.classes.items():
            tables[table.kind][key] = structure.layout.table(vector, key)
        return cls(structure, tables["transition"], {**tables["reward"], **(distributions or {})})


class DAMDP(Tables):
    """A directed acyclic Markov decision process (Robert, Faisal and Pike-Burke, section 3).

    Parameters
    ----------
    structure
        The graph and its classes.
    transitions
        A table per transition class, by its key or by a node in it. Its axes are, for each parent in
        ``structure.parents[node]``, (state, action) or the edge's signal, and then the next state.
    rewards
        Likewise per reward class, an array of means with axes (state, action), or a NumPyro distribution
        with that batch shape.
    initial
        Each root's distribution over its states, by node.
    reward_noise
        The standard deviation of Normal noise on the rewards given as arrays.

    What the tables say of a terminal state's reward and next state is ignored.

    Attributes
    ----------
    transitions, rewards
        Read-only tables by class key; a node's name finds its class's. ``transitions`` includes the
        roots'; ``rewards`` holds means.
        Where nodes can end, an axis of states or signals has one more label than was given, ``"[ended]"``.
    distributions
        The reward classes that were given a distribution.
    vector
        All the tables, laid out by ``structure.layout``.
    """

    structure: Structure

    def __init__(
        self,
        structure: Structure,
        transitions: Mapping[Any, Any] | None = None,
        rewards: Mapping[Any, Any] | None = None,
        initial: Mapping[Label, Any] | None = None,
        reward_noise: float = 0.0,
    ) -> None:
        if not isinstance(structure, Structure):
            raise InputError(f"a DAMDP needs a Structure first, not {type(structure).__name__}")
        tables = _with_roots(structure, _by_class(structure, "transition", transitions), initial)
        super().__init__(structure, tables, rewards, reward_noise)

    @property
    def initial(self) -> dict[Label, np.ndarray]:
        """Each root's distribution over its states."""
        classes, parents = self.structure.transition_class, self.structure.parents
        return {name: self.transitions[key] for name, key in classes.items() if not parents[name]}


def _by_class(structure: Any, kind: str, given: Mapping[Any, Any] | None) -> dict[str, Any]:
    """Return by class key the tables that were given by key, or by the name of a member."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"the {kind} tables must be a mapping from class key to table")
    given, tables = given or {}, dict[str, Any]()
    keys = {key: key for key, table in structure.classes.items() if table.kind == kind}
    if not given.keys() <= keys.keys():
        keys = {text(name): key for name, key in getattr(structure, f"{kind}_class").items()} | keys
    for name, table in given.items():
        if (key := keys.get(text(name))) is None:
            raise unknown(f"{kind} class or member", name, keys)
        if (other := tables.setdefault(key, table)) is not table and not np.array_equal(other, table):
            raise InputError(
                f"class {key!r}, which {name!r} belongs to, was given two different {kind} tables: "
                "its members share one"
            )
    return tables


def _with_roots(structure: Structure, tables: dict[str, Any], initial: Any) -> dict[str, Any]:
    for node, row in structure.by_node(initial, "initial distribution").items():
        name = node.name
        if node.links:
            raise InputError(f"node {name!r} has parents, so it takes no initial distribution")
        key = structure.transition_class[name]
        where, shape = f"the initial distribution of node {name!r}", (len(node.states),)
        row = padded(arrays.numbers(row, where), structure.classes[key], where)
        row = arrays.probabilities(row, where, shape)
        if not np.allclose(checked_table(structure.classes[key], tables.setdefault(key, row)), row):
            raise InputError(f"node {name!r}: class {key!r} was given two different initial distributions")
    return tables


def _mean(key: str, distribution: Any) -> Any:
    try:
        return distribution.mean
    except NotImplementedError:
        raise InputError(f"the reward distribution of class {key!r} has no mean to plan with") from None


def _checked(table: TableClass, given: Mapping[str, Any]) -> np.ndarray:
    if table.key in given:
        return checked_table(table, given[table.key])
    if table.kind == "transition" and len(table.axes) == 1:
        raise InputError(f"root {table.members[0]!r} has no initial distribution")
    raise InputError(f"the {table.kind} table of class {table.key!r} (node {table.members[0]!r}) is missing")


def checked_table(table: TableClass, values: Any) -> np.ndarray:
    """Return ``values`` as a valid table for the class."""
    where = f"the {table.kind} table of class {table.key!r}"
    where += f" (node {table.members[0]!r})" if table.members else ""
    if table.shape != table.declared_shape:
        values = padded(arrays.numbers(values, where), table, where)
    if table.kind == "reward":
        values = arrays.numbers(values, where, table.shape)
    else:
        values = arrays.probabilities(values, where, table.shape, table.possible)
    return table.completed(values)


def padded(values: np.ndarray, table: TableClass, where: str) -> np.ndarray:
    """Return a table of the class's declared or full shape in the full one, with 0 in what is fixed."""
    if values.shape not in (table.declared_shape, table.shape):
        raise InputError(f"{where} must have shape {table.declared_shape}, not {values.shape}")
    values = np.pad(values, [(0, full - size) for full, size in zip(table.shape, values.shape, strict=True)])
    if table.fixed is not None:
        values[table.fixed] = 0
    if table.kind == "transition":
        values[..., ~table.support] = 0
    return values
