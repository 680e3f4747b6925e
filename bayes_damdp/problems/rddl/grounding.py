"""From lifted RDDL to ground expressions with the non-fluents folded in.

Both happen in one pass, so that a sum over all pairs of objects never has a term for each.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.problems.rddl import expressions as ex
from bayes_damdp.problems.rddl.expressions import Expression

if TYPE_CHECKING:
    from pyRDDLGym.core.compiler.model import RDDLLiftedModel
    from pyRDDLGym.core.parser.expr import Expression as Lifted

type Bound = Mapping[str, str]
"""The object that each variable, such as ``?x``, stands for."""
type Value = bool | int | float | str

MAX_STEPS = 20_000_000
"""Terms that the sums and quantifiers of one problem may run through."""
_AGGREGATES = {
    "sum": "+",
    "avg": "+",
    "prod": "*",
    "minimum": "min",
    "maximum": "max",
    "forall": "^",
    "exists": "|",
}


class Grounder:
    """Grounds one instance's expressions.

    Attributes
    ----------
    drawn
        Each random next-state or intermediate fluent that an expression has read, with its rule.
    """

    def __init__(self, model: "RDDLLiftedModel") -> None:
        self.model, self.drawn, self._steps = model, dict[str, Expression](), 0
        self._known, self._open = dict[str, Expression](), set[str]()
        for name, ground, value in self.values(model.non_fluents):
            if model.variable_ranges[name] in ("real", "int"):
                self._known[ground] = ex.parameter(ground, float(value))
            else:
                self._known[ground] = self._literal(value)
        for name, ground, _ in self.values(model.state_fluents | model.action_fluents):
            self._known[ground] = ex.fluent(name, ground)

    def values(self, by_fluent: Mapping[str, Value | list[Value]]) -> Iterator[tuple[str, str, Value]]:
        """Yield the lifted name, the ground name and the value of each grounding of some fluents."""
        for name, values in by_fluent.items():
            listed = values if isinstance(values, list) else [values]
            for ground, value in zip(self.model.variable_groundings[name], listed, strict=True):
                yield name, ground, value

    def rule(self, name: str, objects: Sequence[str]) -> Expression:
        """Return the expression that defines a next-state or an intermediate fluent."""
        if (ground := self.model.ground_var(name, objects)) in self._open:
            raise InputError(f"{ground!r} is defined in terms of itself")
        if ground not in self._known:
            variables, body = self.model.cpfs[name]
            self._open.add(ground)
            self._known[ground] = self.ground(body, dict(zip(dict(variables), objects, strict=True)))
            self._open.remove(ground)
        return self._known[ground]

    def ground(self, lifted: "Lifted", bound: Bound) -> Expression:
        """Return an expression with objects in place of its variables."""
        (kind, op), args = lifted.etype, lifted.args
        if kind == "constant":
            return ex.literal(args)
        if kind == "pvar":
            return self._read(args[0], args[1] or (), bound)
        if kind == "aggregation" and op in _AGGREGATES:
            terms = [partial(self.ground, args[-1], inner) for inner in self._bindings(args[:-1], bound)]
            total = ex.combine(_AGGREGATES[op], (term() for term in terms))
            return ex.apply("/", total, ex.literal(len(terms))) if op == "avg" else total
        if kind == "control":
            subject = self.ground(args[0], bound)
            branches = (args[2], args[1]) if op == "if" else self._cases(args[1:])
            return ex.pick(subject, [partial(self.ground, branch, bound) for branch in branches])
        if kind == "randomvar":
            return self._draw(op, args, bound)
        if kind in ("arithmetic", "boolean", "relational", "func"):
            return _operation(op, (self.ground(arg, bound) for arg in args))
        raise InputError(f"it uses {lifted[0] if kind == 'UNKOWN' else op!r}, which cannot be tabulated")

    def _literal(self, value: Value) -> Expression:
        if not isinstance(value, str):
            return ex.TRUE if value else ex.FALSE
        if (name := value.removeprefix("@")) not in self.model.object_to_index:
            raise unknown(
                "fluent, variable or object", value, [*self.model.variable_types, *self.model.object_to_index]
            )
        return ex.literal(self.model.object_to_index[name])

    def _read(self, name: str, terms: Sequence["str | Lifted"], bound: Bound) -> Expression:
        if (types := self.model.variable_params.get(name)) is None:
            return self._literal(bound.get(name, name))
        if len(terms) != len(types):
            raise InputError(f"{name!r} takes {len(types)} parameters, not {len(terms)}")
        objects = []
        for at, term in enumerate(terms):
            if not isinstance(term, str):  # an object that another fluent gives
                options = (
                    [*terms[:at], one, *terms[at + 1 :]] for one in self.model.type_to_objects[types[at]]
                )
                return ex.pick(
                    self.ground(term, bound), [partial(self._read, name, o, bound) for o in options]
                )
            objects.append(bound.get(term) or term.removeprefix("@"))
            if self.model.object_to_type.get(objects[-1]) != types[at]:
                raise InputError(f"{name!r} needs an object of type {types[at]!r}, not {term!r}")
        ground = self.model.ground_var(name, objects)
        if name not in self.model.cpfs:
            return self._known[ground]
        if not (rule := self.rule(name, objects)).random:
            return rule
        self.drawn[ground] = rule
        return ex.fluent(name, ground)

    def _bindings(self, declared: Sequence[tuple[str, tuple[str, str]]], bound: Bound) -> Iterator[Bound]:
        ranges = {variable: self._objects(kind) for _, (variable, kind) in declared}
        self._steps += math.prod(map(len, ranges.values()))
        if self._steps > MAX_STEPS:
            raise InputError(f"the sums and quantifiers run through more than {MAX_STEPS:,} terms")
        return ({**bound, **dict(zip(ranges, one, strict=True))} for one in product(*ranges.values()))

    def _objects(self, kind: str) -> list[str]:
        if kind not in self.model.type_to_objects:
            raise unknown("type", kind, self.model.type_to_objects)
        return self.model.type_to_objects[kind]

    def _cases(self, cases: Sequence[tuple]) -> list["Lifted"]:
        """Return a switch's branch for each object of its type."""
        named = {case[0].removeprefix("@"): case[1] for word, case in cases if word == "case"}
        objects = self._objects(self.model.object_to_type.get(next(iter(named), "")))
        default = [case for word, case in cases if word == "default"]
        for name in set() if default else set(objects) - named.keys():
            raise InputError(f"its switch has no case for @{name}")
        return [named[name] if name in named else default[0] for name in objects]

    def _draw(self, family: str, args: Sequence, bound: Bound) -> Expression:
        if family in ("KronDelta", "DiracDelta"):
            return self.ground(args[0], bound)
        if family == "Bernoulli":
            chance = self.ground(args[0], bound)
            return ex.draw([ex.combine("+", [ex.TRUE, ex.negative(chance)]), chance])
        if family in ("Discrete(p)", "UnnormDiscrete(p)"):
            weights = [self.ground(args[-1][0], inner) for inner in self._bindings(args[:-1], bound)]
        elif family in ("Discrete", "UnnormDiscrete"):
            given = {name.removeprefix("@"): self.ground(weight, bound) for _, (name, weight) in args[1:]}
            weights = [given.get(name, ex.FALSE) for name in self._objects(args[0][1])]
        else:
            raise InputError(f"it draws from {family}, and only Bernoulli and Discrete can be tabulated")
        if family.startswith("Discrete"):
            return ex.draw(weights)
        if (total := ex.combine("+", weights)).random:
            raise InputError("the weights of its UnnormDiscrete are random, which cannot be tabulated")
        return ex.draw([ex.apply("/", weight, total) for weight in weights])


_REWRITTEN: dict[str, Callable[..., Expression]] = {
    "-": lambda *args: ex.combine("+", [*args[:-1], ex.negative(args[-1])]),
    "=>": lambda cause, effect: ex.combine("|", [ex.apply("~", cause), effect]),
    "<=>": partial(ex.apply, "=="),
    ">": lambda left, right: ex.apply("<", right, left),
    ">=": lambda left, right: ex.apply("<=", right, left),
}


def _operation(op: str, args: Iterator[Expression]) -> Expression:
    if (op := "^" if op == "&" else op) in ex.ASSOCIATIVE:
        return ex.combine(op, args)
    if op in _REWRITTEN:
        return _REWRITTEN[op](*args)
    if op not in ex.OPERATORS:
        raise unknown("function", op, ex.FUNCTIONS)
    return ex.apply(op, *args)
