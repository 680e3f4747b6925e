"""Ground RDDL expressions, simplified as they are built.

Every value is a number: a truth value is 0 or 1, and an object is its position in its type. A numerical
non-fluent keeps its name, so that what a rule reads and which rules are alike never depend on its value.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_damdp.errors import InputError

MAX_LENGTH = 10_000_000
"""Characters in the `form` of one expression."""

TESTS: dict[str, Callable[..., np.ndarray]] = {
    "==": np.equal,
    "~=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    "~": np.logical_not,
    "^": np.logical_and,
    "|": np.logical_or,
}
FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "+": operator.add,
    "*": operator.mul,
    "/": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "div": np.floor_divide,
    "mod": np.mod,
    "fmod": np.mod,
    "pow": np.power,
    "hypot": np.hypot,
    "abs": np.abs,
    "sgn": np.sign,
    "round": np.round,
    "floor": np.floor,
    "ceil": np.ceil,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.asin,
    "acos": np.acos,
    "atan": np.atan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "ln": np.log,
    "gamma": special.gamma,
    "lngamma": special.gammaln,
    "log": lambda x, base: np.log(x) / np.log(base),
}
OPERATORS = TESTS | FUNCTIONS
ASSOCIATIVE = {
    "+": (0, None),
    "*": (1, 0),
    "^": (1, 0),
    "|": (0, 1),
    "min": (np.inf, None),
    "max": (-np.inf, None),
}
"""The operators that take any number of arguments: the value that changes nothing, and one that decides."""


class Expression(NamedTuple):
    """An operator and its arguments.

    Attributes
    ----------
    op
        One of `OPERATORS`; ``pick``, whose first argument is the position of one of the others; ``draw``,
        whose arguments are the probabilities of 0, 1 and so on; or a leaf: ``fluent``, ``literal``, or
        ``parameter``, which is computed from numerical non-fluents.
    form
        Its text without the objects of the fluents that it reads.
    reads
        Those fluents' ground names, in the order of ``form``.
    value
        That of a literal or a parameter.
    random
        Whether it holds a draw.
    """

    op: str
    args: tuple["Expression", ...]
    form: str
    reads: tuple[str, ...] = ()
    value: float | None = None
    random: bool = False

    @property
    def scope(self) -> list[str]:
        """The fluents that it reads, each once."""
        return list(dict.fromkeys(self.reads))

    @property
    def pattern(self) -> tuple[str, list[int]]:
        """What two expressions have in common if they differ only in the names in their `scope`."""
        position = {name: at for at, name in enumerate(self.scope)}
        return self.form, [position[name] for name in self.reads]


def literal(value: float) -> Expression:
    return Expression("literal", (), repr(float(value)), value=float(value))


def parameter(name: str, value: float) -> Expression:
    return Expression("parameter", (), name, value=float(value))


def fluent(lifted: str, ground: str) -> Expression:
    return Expression("fluent", (), lifted, (ground,))


FALSE, TRUE = literal(0), literal(1)


def compute(op: str, *values: np.ndarray | float) -> np.ndarray:
    """Apply an operator. A result that is no number matters only if its branch is taken."""
    with np.errstate(all="ignore"):
        return np.asarray(
            reduce(OPERATORS[op], values) if op in ASSOCIATIVE else OPERATORS[op](*values), float
        )


def apply(op: str, *args: Expression) -> Expression:
    """Return an operator applied to some arguments. A test of non-fluents alone is decided."""
    if op == "~" and args[0].op == "~":
        return args[0].args[0]
    whole, values = _node(op, args), [arg.value for arg in args if arg.value is not None]
    if len(values) < len(args):
        return whole
    value = float(compute(op, *values))
    if op in TESTS or all(arg.op == "literal" for arg in args):
        return literal(value)
    return parameter(whole.form, value)


def combine(op: str, args: Iterable[Expression]) -> Expression:
    """Apply an `ASSOCIATIVE` operator, taking no more arguments once one decides the result."""
    (neutral, deciding), kept = ASSOCIATIVE[op], list[Expression]()
    total = float(neutral)
    for arg in args:
        for part in arg.args if arg.op == op else [arg]:
            if part.value is None or (part.op == "parameter" and op not in TESTS):
                kept.append(part)
            elif part.value != neutral and (total := float(compute(op, total, part.value))) == deciding:
                return literal(total)
    if total != neutral or not kept:
        kept.append(literal(total))
    return kept[0] if len(kept) == 1 else apply(op, *sorted(kept, key=lambda part: part.form))


def negative(arg: Expression) -> Expression:
    return combine("*", [literal(-1), arg])


def pick(position: Expression, branches: Sequence[Callable[[], Expression]]) -> Expression:
    """Return the branch at a position, and build the others only if that position is not known."""
    if position.value is not None:
        return branches[int(position.value)]()
    first, *others = (branch() for branch in branches)
    if all((other.form, other.reads) == (first.form, first.reads) for other in others):
        return first
    return _node("pick", (position, first, *others))


def draw(probabilities: Sequence[Expression]) -> Expression:
    return _node("draw", tuple(probabilities))


def summands(whole: Expression) -> list[Expression]:
    """Return expressions whose means add up to that of the ``whole``, each reading as little as it can."""
    if whole.op == "+":
        return [part for arg in whole.args for part in summands(arg)]
    if whole.op == "/":
        return [apply("/", part, whole.args[1]) for part in summands(whole.args[0])]
    if whole.op == "*":
        factors = [summands(arg) for arg in whole.args]
        at = max(range(len(factors)), key=lambda at: len(factors[at]))
        if len({part.reads for part in factors[at] if part.reads}) > 1:
            return [combine("*", [*whole.args[:at], part, *whole.args[at + 1 :]]) for part in factors[at]]
    if whole.op == "pick" and any(len(summands(branch)) > 1 for branch in whole.args[1:]):
        position, *branches = whole.args
        only = partial(_only_in, position, len(branches))
        return [only(at, part) for at, one in enumerate(branches) for part in summands(one) if part != FALSE]
    return [whole]


def substituted(whole: Expression, rules: Mapping[str, Expression], used: set[str]) -> Expression:
    """Put the rules of some random fluents in their place, and add them to those ``used``: once at most."""
    if rules.keys().isdisjoint(whole.reads):
        return whole
    if whole.op != "fluent":
        return _node(whole.op, tuple(substituted(arg, rules, used) for arg in whole.args))
    if (name := whole.reads[0]) in used:
        raise InputError(f"it shares the random {name!r} with another rule or with itself, so has no table")
    used.add(name)
    return substituted(rules[name], rules, used)


def exchangeable(whole: Expression) -> list[list[str]]:
    """Return groups of fluents that occur only side by side, in sums and the like, so in no order."""
    places: dict[str, list[int]] = {}

    def visit(node: Expression) -> None:
        together = next(numbers)
        for arg in node.args:
            if arg.op == "fluent":
                places.setdefault(arg.reads[0], []).append(
                    together if node.op in ASSOCIATIVE else next(numbers)
                )
            else:
                visit(arg)

    numbers, groups = count(), dict[tuple[int, ...], list[str]]()
    visit(whole)
    for name, own in places.items():
        groups.setdefault(tuple(own), []).append(name)
    return list(groups.values())


def conjuncts(whole: Expression) -> Sequence[Expression]:
    return whole.args if whole.op == "^" else [whole]


def _only_in(position: Expression, branches: int, at: int, part: Expression) -> Expression:
    return _node("pick", (position, *(part if other == at else FALSE for other in range(branches))))


def _node(op: str, args: tuple[Expression, ...]) -> Expression:
    if sum(len(arg.form) for arg in args) > MAX_LENGTH:
        raise InputError(f"written out for these objects, it passes the limit of {MAX_LENGTH:,} characters")
    form, reads = ",".join(arg.form for arg in args), tuple(name for arg in args for name in arg.reads)
    return Expression(op, args, f"{op}({form})", reads, None, op == "draw" or any(arg.random for arg in args))
