"""The keys of a problem file. Arrays are left to `Structure` and `DAMDP` to check."""

from typing import Annotated, Any

import pydantic

from bayes_damdp.files.schema import Schema
from bayes_damdp.files.text import folded
from bayes_damdp.files.yaml_text import Numeral
from bayes_damdp.model import Interval, arrays
from bayes_damdp.problems.prior_blocks import PriorsBlock


def _as_written(value: object) -> object:
    """Return a label, or a list of them, with ``1.10`` left as it is spelt."""
    if isinstance(value, list):
        return [_as_written(item) for item in value]
    if isinstance(value, dict) or value is None:
        raise ValueError("a name or label must be text or a number; put quotes around it")
    return value.spelling if isinstance(value, Numeral) else value


def _listed(value: object) -> list[object]:
    return [_as_written(item) for item in (value if isinstance(value, list) else [value])]


def _space(value: object) -> object:
    """Return a count, a list of labels, or the `Interval` that ``{interval: [low, high]}`` states."""
    if not isinstance(value, dict):
        return _as_written(value)
    if list(map(folded, value)) != ["interval"]:
        raise ValueError("this must be a count, a list of labels, or {interval: [low, high]}")
    return Interval(*arrays.numbers(next(iter(value.values())), "an interval", (2,)))


type Values = Annotated[object, pydantic.AfterValidator(_space)]
type Labels = Annotated[object, pydantic.AfterValidator(_as_written)]
type OneOrMore = Annotated[Any, pydantic.AfterValidator(_listed)]


class NodeEntry(Schema):
    """One node, or several with the same attributes."""

    name: Labels = None
    names: OneOrMore = None
    states: Values
    actions: Values
    legal: object = None
    bins: object = None
    layer: object = None
    transition_class: Labels = None
    reward_class: Labels = None
    terminal: dict[str, object] | None = None

    @pydantic.model_validator(mode="after")
    def _named(self) -> "NodeEntry":
        if (self.name is None) == (self.names is None):
            raise ValueError("give either a 'name' or a list of 'names'")
        return self


class Ends(Schema):
    """An edge from each of some nodes to each of some others."""

    sources: OneOrMore = pydantic.Field(alias="from")
    targets: OneOrMore = pydantic.Field(alias="to")


class EdgeEntry(Ends):
    kind: Labels = None
    signal: object = None
    signals: object = None
    slot: object = None


class FlowEdgeEntry(Ends):
    capacity: object = None
    failure: object = None


class TablesBlock(Schema):
    """The true tables, each under its class's name or signature, or the name of a member."""

    initial: dict[str, object] = pydantic.Field(default_factory=dict)
    transitions: dict[str, object] = pydantic.Field(default_factory=dict)
    rewards: dict[str, object] = pydantic.Field(default_factory=dict)
    context: dict[str, object] = pydantic.Field(default_factory=dict)
    reward_noise: float = 0.0


class FlowBlock(Schema):
    """The arguments of `leaky_flow`. Its graph is the file ``network``, or else ``edges`` and ``nodes``.

    Where flow starts at several nodes, ``sources`` must list them.
    """

    network: str | None = None
    edges: list[FlowEdgeEntry] = pydantic.Field(default_factory=list)
    nodes: OneOrMore = None
    sources: OneOrMore = None
    supply: object = None
    capacity: float | None = None
    failure: float | None = None
    contexts: str | None = None


class NetworkDocument(Schema):
    """What a graph's file and a factored MDP's have in common."""

    title: str | None = None
    share: str
    reward_range: object
    context: dict[str, Values] | None = None
    points: object = None
    candidates: Labels = None
    max_parents: object = None
    tables: TablesBlock | None = None
    priors: PriorsBlock | None = None


class GraphDocument(NetworkDocument):
    nodes: list[NodeEntry]
    edges: list[EdgeEntry] = pydantic.Field(default_factory=list)


class SignalEntry(Schema):
    of: Labels
    values: object


class LegalEntry(Schema):
    """The state variables that an action variable's mask reads, and the mask over those and its labels."""

    states: OneOrMore = pydantic.Field(default_factory=list)
    mask: object


class BudgetEntry(Schema):
    """At most ``limit`` of some action variables may take one of the labels listed for them."""

    limit: object
    of: dict[str, OneOrMore]


class FactoredDocument(NetworkDocument):
    """The arguments of `FactoredStructure`."""

    states: dict[str, Values]
    actions: dict[str, Values]
    signals: dict[str, SignalEntry] = pydantic.Field(default_factory=dict)
    transitions: dict[str, OneOrMore]
    rewards: dict[str, OneOrMore]
    classes: dict[str, Labels] = pydantic.Field(default_factory=dict)
    initial: dict[str, Labels] = pydantic.Field(default_factory=dict)
    bins: dict[str, object] = pydantic.Field(default_factory=dict)
    legal: dict[str, LegalEntry] = pydantic.Field(default_factory=dict)
    at_most: list[BudgetEntry] = pydantic.Field(default_factory=list)


class FlowDocument(Schema):
    title: str | None = None
    flow: FlowBlock
    priors: PriorsBlock | None = None
