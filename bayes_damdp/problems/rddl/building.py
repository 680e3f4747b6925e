"""From ground RDDL to a `FactoredMDP`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from bayes_damdp.errors import InputError, located
from bayes_damdp.files.text import PathLike, damaged
from bayes_damdp.model import MAX_TABLE_CELLS, FactoredMDP, FactoredStructure
from bayes_damdp.model.labels import Label, digest
from bayes_damdp.problems.rddl import constraints, tables
from bayes_damdp.problems.rddl import expressions as ex
from bayes_damdp.problems.rddl.counts import CountedScope
from bayes_damdp.problems.rddl.expressions import Expression
from bayes_damdp.problems.rddl.grounding import Grounder
from bayes_damdp.problems.rddl.parsing import parse

if TYPE_CHECKING:
    from pyRDDLGym.core.compiler.model import RDDLLiftedModel


class Instance(NamedTuple):
    """An RDDL instance: its model, and the horizon and the discount that it asks for."""

    mdp: FactoredMDP
    horizon: int
    discount: float


def from_rddl(domain_file: PathLike, instance_file: PathLike) -> FactoredMDP:
    """Return the factored MDP that an RDDL domain and instance state. It needs the ``rddl`` extra.

    Each ground fluent is a variable with pyRDDLGym's name, such as ``running___c1``, so a policy's actions
    can go straight to that simulator. The reward is split into terms, and ``max-nondef-actions`` and the
    constraints on actions become ``at_most`` and ``legal``. Fluents share a class where their rules, with
    the Boolean non-fluents folded in, differ only in which fluents they read. Numerical non-fluents count
    by name and never by value, so the classes say nothing of the true probabilities. Where a rule asks only
    how many of three or more fluents are true, it reads a signal that counts them.

    Parameters
    ----------
    domain_file, instance_file
        The two files. Fluents must be Boolean, enumerated, or whole numbers with stated bounds.

    Returns
    -------
    FactoredMDP
        It has no horizon or discount of its own: give the instance's to `plan`.

    Raises
    ------
    InputError
        If a fluent cannot be tabulated. The message names it and its size.

    Examples
    --------
    >>> from rddlrepository.archive.competitions.IPPC2011 import SysAdmin
    >>> folder = SysAdmin.__path__[0]
    >>> mdp = bd.problems.from_rddl(f"{folder}/MDP/domain.rddl", f"{folder}/MDP/instance1.rddl")
    >>> mdp.structure.transitions["running___c4"]
    ('reboot___c4', 'running___c4', 'count 1 of running___c4')
    """
    return read_rddl(domain_file, instance_file).mdp


def read_rddl(domain_file: PathLike, instance_file: PathLike) -> Instance:
    """Return `from_rddl`'s model, with the instance's horizon and discount."""
    model = parse(domain_file, instance_file)
    with damaged(domain_file, "RDDL that can be tabulated"), located(domain_file):
        return Instance(_model(model), model.horizon, model.discount)


def _model(model: "RDDLLiftedModel") -> FactoredMDP:
    for name in model.observ_fluents:
        raise InputError(f"{name!r} is an observ-fluent, but the states must be fully observed")
    if model.terminations:
        raise InputError(
            "it has a termination block, but a factored MDP never ends: make those states absorbing"
        )
    grounder = Grounder(model)
    with located("the constraints"):
        stated = [*model.preconditions, *model.ast.domain.constraints]
        conditions = [part for one in stated for part in ex.conjuncts(grounder.ground(one, {}))]
        invariants = [part for one in model.invariants for part in ex.conjuncts(grounder.ground(one, {}))]
        if ex.FALSE in conditions:
            raise InputError("the instance's non-fluents break one")
    states, actions = (
        {
            ground: _labels(model, name, ground, conditions + invariants)
            for name, ground, _ in grounder.values(group)
        }
        for group in (model.state_fluents, model.action_fluents)
    )
    ranges = {
        name: labels if isinstance(labels, range) else range(len(labels))
        for name, labels in (states | actions).items()
    }
    moves = dict(_transitions(grounder, ranges))
    boolean = {name for name, labels in states.items() if labels == _TRUTHS}
    scopes = {name: CountedScope.of(name, rule, boolean) for name, rule in moves.items()}
    with located("the reward"):
        terms = _reward_terms(grounder)
        for term in terms.values():
            tables.check_size(term.scope, ranges)
    classes = {name: _class("transition", name, rule, states | actions) for name, rule in moves.items()}
    classes |= {name: _class("reward", term.reads[0], term, states | actions) for name, term in terms.items()}
    transitions, rewards, entries = {}, {}, 0
    for key, name in {key: name for name, key in classes.items()}.items():
        with located(f"fluent {name!r}" if name in moves else "the reward"):
            if name in moves:
                entries += tables.check_size(moves[name].scope, ranges) * len(ranges[name])
                if entries > MAX_TABLE_CELLS:
                    raise InputError(
                        f"with its table, the tables pass the limit of {MAX_TABLE_CELLS:,} entries"
                    )
                whole = tables.probabilities(moves[name], ranges[name], ranges)
                transitions[key] = scopes[name].rows(whole, moves[name].scope)
            else:
                rewards[key] = tables.means(terms[name], terms[name].scope, ranges)
    with located("the constraints"):
        truths = [name for name, labels in actions.items() if labels == _TRUTHS]
        at_most = [*_concurrency(grounder, actions), *constraints.budgets(conditions, actions, truths)]
        legal = constraints.legal_masks(conditions, actions, ranges)
    structure = FactoredStructure(
        {name: list(labels) for name, labels in states.items()},
        {name: list(labels) for name, labels in actions.items()},
        {name: scope.names for name, scope in scopes.items()},
        {name: term.scope for name, term in terms.items()},
        share="none",
        reward_range={
            key: (paid.min(), paid.max() + (paid.min() == paid.max())) for key, paid in rewards.items()
        },
        signals={name: (group, (0, 1)) for scope in scopes.values() for name, group in scope.counts.items()},
        classes=classes,
        initial={ground: value for _, ground, value in grounder.values(model.state_fluents)},
        legal=legal,
        at_most=at_most,
    )
    return FactoredMDP(structure, transitions, rewards)


_TRUTHS = (False, True)


def _labels(
    model: "RDDLLiftedModel", name: str, ground: str, conditions: Sequence[Expression]
) -> Sequence[Label]:
    with located(f"fluent {ground!r}"):
        if (kind := model.variable_ranges[name]) == "real":
            raise InputError("it is a real number, so it has no table")
        if kind == "int":
            return constraints.bounds(ground, conditions)
        return _TRUTHS if kind == "bool" else tuple(model.type_to_objects[kind])


def _transitions(grounder: Grounder, ranges: tables.Ranges) -> Iterator[tuple[str, Expression]]:
    """Yield each state fluent with the rule for its next value. No two may share a draw."""
    model = grounder.model
    used = {ground for primed in model.prev_state for ground in model.variable_groundings[primed]}
    for name, primed in model.next_state.items():
        for objects in model.ground_types(model.variable_params[name]):
            with located(f"fluent {(ground := model.ground_var(name, objects))!r}"):
                rule = ex.substituted(grounder.rule(primed, objects), grounder.drawn, used)
                tables.check_size(rule.scope, ranges)
            yield ground, rule


def _reward_terms(grounder: Grounder) -> dict[str, Expression]:
    """Return the reward as a term for each set of fluents that a part of it reads."""
    by_scope = dict[frozenset[str], list[Expression]]()
    for part in ex.summands(grounder.ground(grounder.model.reward, {})):
        part = ex.substituted(part, grounder.drawn, set())
        by_scope.setdefault(frozenset(part.reads), []).append(part)
    if not any(by_scope):
        raise InputError("it depends on no fluent, so there is nothing to decide")
    constant = by_scope.pop(frozenset(), [])
    next(iter(by_scope.values())).extend(constant)
    terms, uses = {}, Counter[str]()
    for parts in by_scope.values():
        term = ex.combine("+", parts)
        uses[name := f"reward_{term.reads[0]}"] += 1
        terms[name if uses[name] == 1 else f"{name} {uses[name]}"] = term
    return terms


def _class(kind: str, fluent: str, rule: Expression, labels: Mapping[str, Sequence[Label]]) -> str:
    """Name a class after its rule, so that the name means the same in every instance of a domain."""
    lifted, spaces = fluent.partition("___")[0], [list(labels[name]) for name in (fluent, *rule.scope)]
    return re.sub(r"\W", "_", f"{kind}_{lifted}_{digest([lifted, rule.pattern, spaces])[:8]}")


def _concurrency(grounder: Grounder, actions: Mapping[str, Sequence[Label]]) -> list[tuple[int, dict]]:
    """Return ``max-nondef-actions`` as a budget, unless it allows every action at once."""
    counted = {
        ground: [label for label in actions[ground] if label != default]
        for _, ground, default in grounder.values(grounder.model.action_fluents)
    }
    most = int(grounder.model.max_allowed_actions)
    return [(most, counted)] if most < len(actions) else []
