"""What is known about a structure's tables."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, cast

import jax
import numpy as np
import pandas as pd

from bayes_damdp.data import Columns, LogCounts, LogSource, parse_log
from bayes_damdp.data.records import Records, joined, listed
from bayes_damdp.errors import InputError
from bayes_damdp.keys import Seed, as_key, generator
from bayes_damdp.model import (
    DAMDP,
    ByClass,
    ChildModel,
    Episode,
    FactoredMDP,
    Layout,
    Network,
    Observations,
    Record,
    Rows,
    Steps,
    TableClass,
    Tables,
)
from bayes_damdp.model.display import Described, Part, by_class
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import checks, storage, transfer
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks, draw_once
from bayes_damdp.posterior.evidence import log_evidence
from bayes_damdp.posterior.export import to_arviz
from bayes_damdp.posterior.gaps import completions
from bayes_damdp.posterior.generative import joint_model
from bayes_damdp.posterior.growth import Ancestry, ancestry, relabelled
from bayes_damdp.posterior.history import History
from bayes_damdp.posterior.origin import Origin
from bayes_damdp.posterior.parents import union as graphs
from bayes_damdp.posterior.parents.inference import ParentPosterior
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.posterior.tables import entries_of, summarise
from bayes_damdp.posterior.transfer import Experience, NotSufficient
from bayes_damdp.priors import Known, Priors, Statistics
from bayes_damdp.priors.draw import reward_distributions
from bayes_damdp.priors.numerics import to_device
from bayes_damdp.priors.protocol import Functional, Refitted

if TYPE_CHECKING:
    import xarray as xr


class Posterior(Described):
    """Priors and the statistics of everything observed, keyed by class. It never changes.

    Get one from `fit`, `posterior_of` or `Learner.posterior`. ``Posterior(structure, priors)`` is the
    one that has observed nothing.

    Attributes
    ----------
    structure
        The structure that it draws models for. Under a per-node prior such as `Hierarchical`, it has a
        table for each node. Where there are candidate edges, it has the union of the plausible ones.
    declared
        The structure as it was given.
    priors
        The priors, as declared but with each node's name in ``by_class`` replaced by its class's key.
    layout
        The structure's classes, and those learned on other structures before `on`.
    context
        The context that `at` fixed, with labels as their positions.
    """

    _history = History()
    _sufficient = True
    context: np.ndarray | None = None
    _carried: tuple[Belief, ...] = ()
    """Beliefs with completed logs, where the episodes that they came from mean nothing any more."""

    def __init__(
        self,
        structure: Network,
        priors: Priors | None = None,
        elsewhere: Iterable[TableClass] = (),
        union: Network | None = None,
    ) -> None:
        _check_kinds(structure, priors)
        self.declared = structure
        self.priors, self.elsewhere = (priors or Priors()).keyed(structure), tuple(elsewhere)
        self.structure = self.priors.refine(union or graphs.union_of(structure))
        classes = [*self.structure.layout.classes.values(), *self.elsewhere]
        self.layout = Layout(classes) if self.elsewhere else self.structure.layout
        self._on_tables = graphs.over_parents(self.priors, structure, self.structure)
        self._counted = Belief.unobserved(self.structure, self.declared, self.layout, self._on_tables)

    @property
    def statistics(self) -> Statistics:
        """What was observed, per cell of ``layout``."""
        return self._counted.statistics

    @cached_property
    def episodes(self) -> Episode | Steps | None:
        """Everything that was observed: an `Episode` with one episode per row, or `Steps`.

        It is None unless all of it was kept, and where such arrays would be large and mostly empty.
        """
        if isinstance(kept := self._kept, Rows):
            return None if kept.sparse else kept.dense()
        return kept

    @property
    def rows(self) -> Records | None:
        """The same as `episodes`, with episodes as a list of visits, however few each has."""
        return None if self._kept is None else listed(self.structure, self._kept)

    @cached_property
    def _kept(self) -> Record | None:
        if (seen := self._history.seen) is None or self._history.hidden:
            return None
        kept = np.count_nonzero(self.structure.observe(seen).cell >= 0)
        return seen if kept == self.statistics.count.sum() else None

    @property
    def log_counts(self) -> LogCounts | None:
        """How many rows of its logs were used and dropped; None if it read no log."""
        return self._history.counts

    @property
    def prior_layout(self) -> PriorLayout:
        """How the cells of ``layout`` divide among the priors."""
        return self._counted.prior_layout

    @cached_property
    def whole(self) -> Belief:
        """The belief over every cell, in float64 on the host.

        Priors that need MCMC run it when this is first used, and raise `NotConverged` if it fails.
        """
        return self._refitted.converged()

    @cached_property
    def _refitted(self) -> Belief:
        if not self._sufficient:
            raise NotSufficient("a prior needs the single observations, and was given only their statistics")
        if drawn := self._completions:
            return replace(drawn[-1], statistics=self.statistics, completions=drawn)
        return _inferred(self._counted)

    @cached_property
    def _completions(self) -> tuple[Belief, ...]:
        """A belief for each draw of the missing states; none if there are none, or no episodes."""
        if self._kept is None:
            return tuple(map(_inferred, self._carried))
        if (seen := self._incomplete) is None:
            return ()
        empty, history = self.prior(), self._history._replace(seen=seen)

        def counted(record: Episode | Steps) -> Belief:
            placed = self.prior_layout.place(self.structure.observe(record))
            return replace(empty._counting(history, placed), clock=self._counted.clock)

        return completions(self.structure, seen, history.named.stamps, counted)

    @property
    def _incomplete(self) -> Episode | Steps | None:
        """The `episodes`, if a state may be missing from them. Most logs are told whole more cheaply."""
        kept = self._kept
        if isinstance(kept, Rows) and len(kept.node) == np.prod(kept.shape) and kept.seen.states.min() >= 0:
            return None
        return None if self.structure.real or self.declared.candidates else self.episodes

    def __repr__(self) -> str:
        log = f"; from logs of {self.log_counts}" if self.log_counts else ""
        seen = self.statistics.count.sum()
        return f"Posterior({len(self.structure.classes)} classes, {seen:,} observations{log})"

    def _contents(self) -> list[Part]:
        def visits(table: TableClass) -> np.ndarray:
            return self.statistics.count[self.layout.span(table.signature)].reshape(-1, table.outcomes).sum(1)

        listing = by_class(
            self.structure.classes.values(),
            prior=lambda table: type(self.priors.of(table)).__name__,
            observations=lambda table: f"{visits(table).sum():,}",
            rows_seen=lambda table: f"{np.count_nonzero(visits(table)):,} of {table.possible.sum():,}",
        )
        return [listing, 'table(node) and table(node, "reward") give the estimates.']

    def belief(self) -> Belief:
        """Return the form that an agent carries, which draws only the rows that can occur or have.

        Of missing states, it takes one draw as if that had been observed.
        """
        if self.declared.candidates:
            graphs.check_covers(self.declared, self.structure, lambda: self._parents)
        drawn = []
        for key, table in self.layout.classes.items():
            seen = self.statistics.count[self.layout.span(key)].reshape(-1, table.outcomes).any(1)
            drawn.append(np.repeat(table.possible.ravel() | seen, table.outcomes))
        belief = Belief.unobserved(
            self.structure, self.declared, self.layout, self._on_tables.exploring(), np.concatenate(drawn)
        )
        origin = Origin.of(self, *self._identity(), *map(np.asarray, jax.tree.leaves(belief.priors)))
        belief = replace(
            belief.counting_as([self._counted, *self._completions][-1]), origin=origin, mark=origin.mark
        )
        return to_device(belief.refitted(as_key(0)).totalled())

    def _identity(self) -> list[object]:
        """Return what tells this posterior from others whose priors bind to the same numbers."""
        stated = [self.priors.of(table) for table in self.layout.classes.values()]
        numbers = [leaf for leaf in jax.tree.leaves(stated) if isinstance(leaf, int | float)]
        names = [type(prior).__name__ for prior in stated]
        return [self.declared.fingerprint, names, numbers, self.statistics.count, self._history.named.hashes]

    @classmethod
    def of(cls, belief: Belief) -> "Posterior":
        """Return the posterior that an agent's belief stands for, under the priors that the agent acts on.

        Parameters
        ----------
        belief
            What `belief` returned, after any number of observations.

        Returns
        -------
        Posterior
            It has the belief's statistics, but not the single episodes.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> belief = bd.Posterior(bd.problems.river_swim(states=2, horizon=2).structure).belief()
        >>> bd.Posterior.of(belief).priors.reward
        PooledRewards(explore=True)
        """
        start = None if belief.origin is None or belief.mark is None else belief.origin.find(belief.mark)
        if not isinstance(start, Posterior):
            raise InputError("Posterior.of needs a belief that posterior.belief() made")
        return start._held._believing(start._held._counted.counting_as(belief))

    @cached_property
    def _held(self) -> "Posterior":
        return self.keeping(None)._with(_carried=()).exploring()

    def _with(self, **attributes: object) -> "Posterior":
        posterior = copy(self)
        vars(posterior).update(attributes)
        stale = (
            ("whole", "_refitted", "_completions", "_parents")
            if attributes.keys() & {"_counted", "_carried"}
            else ()
        )
        for cached in "episodes", "_kept", "_held", *stale:
            vars(posterior).pop(cached, None)
        return posterior

    def with_statistics(self, statistics: Statistics) -> "Posterior":
        """Return the posterior with these statistics instead, once they are checked against the priors.

        They do not serve a prior that keeps its own, such as `Drifting`: see `among` for that.
        """
        counted = replace(self._counted.emptied(), statistics=statistics)
        return self._believing(counted)._with(
            _sufficient=not counted.folds, _carried=(), _history=self._history._replace(hidden=True)
        )

    def among(self, chosen: np.ndarray) -> "Posterior":
        """Return the posterior given only those of its `rows` that a Boolean array chooses."""
        if (rows := self.rows) is None:
            raise InputError("the posterior did not keep all its episodes or steps")
        placed, prior = self.prior_layout.place(self.structure.observe(rows)), self.prior()
        wanted = np.tile(chosen, 2) if isinstance(rows, Rows) else chosen[:, None]
        placed = placed._replace(cell=np.where(wanted, placed.cell, -1))
        counted = prior._counting(self._history._replace(seen=rows), placed)
        return prior._believing(replace(counted, clock=self._counted.clock))

    def _after(self, count: Callable[[Belief], Belief]) -> "Posterior":
        return self._believing(count(self._counted))._with(_carried=tuple(map(count, self._carried)))

    def _believing(self, counted: Belief) -> "Posterior":
        """Return the posterior with what a belief has counted, once that is checked against the priors."""
        counted = counted.on_host()
        checks.check_support(counted)
        checks.check_statistics(counted)
        return self._with(_counted=counted)

    def _counting(self, history: History, latest: Observations) -> Belief:
        """Return the belief after the observations that end a history."""
        return self._counted.count(latest, self._stamps(history, latest), self._inputs(history, latest))

    def _inputs(self, history: History, latest: Observations) -> np.ndarray | None:
        if not self.structure.real or history.seen is None:
            return None
        inputs, count = np.asarray(self.structure.inputs(history.seen)), len(latest.cell)
        if isinstance(history.seen, Rows):
            return np.concatenate([half[len(half) - count // 2 :] for half in np.split(inputs, 2)])
        return inputs[len(inputs) - count :]

    def _stamps(self, history: History, latest: Observations) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the units and the times of the observations that end a history, if a prior needs them."""
        if self._counted.clock is None:
            return None
        unit, time = history.stamps(latest)
        # What was counted but not kept, as by a learner, came first.
        return unit, time + max(float(self._counted.clock) - self._history.named.end, 0)

    @property
    def _experience(self) -> Experience:
        return Experience.of(self._counted, self.priors)

    def keeping(self, episodes: Episode | Steps | None) -> "Posterior":
        """Return the posterior with the episodes that its statistics came from attached, not counted.

        Their ids count from 0. None withholds the `episodes` that it has.
        """
        if episodes is None:
            return self._with(_history=self._history._replace(hidden=True))
        return self._with(_history=self._history._replace(seen=_flat(episodes), ids=None, hidden=False))

    def prior(self) -> "Posterior":
        """Return what was believed before anything was observed."""
        return self._with(_counted=self._counted.emptied(), _history=History(), _sufficient=True, _carried=())

    def observe(self, episodes: Episode | Steps) -> "Posterior":
        """Return the posterior after more episodes, given as arrays of positions that are not checked."""
        episodes = _flat(episodes)
        posterior = self._after(lambda belief: belief.observe(episodes))
        return posterior._with(_history=self._history.with_episodes(self.structure, episodes))._pruned()

    def update(
        self, log: LogSource, *, columns: Columns | None = None, missing: Iterable[float | str] | None = None
    ) -> "Posterior":
        """Return the posterior after another log; see `fit`.

        Episodes or steps that were already counted are completed with what the log adds to them.
        """
        classes = [table for table in self.structure.classes.values() if table.kind == "reward"]
        known = {name for one in classes if isinstance(self.priors.of(one), Known) for name in one.members}
        parsed = parse_log(self.structure, log, columns, missing, known, alone=False)
        history, (observations, where) = self._history.with_log(self.structure, parsed)
        placed = self.prior_layout.place(observations)
        check = checks.RewardCheck(self.layout, self._counted, "list it in missing=[...] (--missing)")
        check.refuse(placed, where, parsed.vouched)
        with checks.blaming(parsed.sheet.source, where, placed):
            stamps, inputs = self._stamps(history, placed), self._inputs(history, placed)
            posterior = self._after(lambda belief: belief.count(placed, stamps, inputs))
            checks.check_reward_ranges(posterior)
        return posterior._with(_history=history)._pruned()

    @cached_property
    def _parents(self) -> ParentPosterior:
        if self.episodes is None and self.statistics.count.any():
            return graphs.from_counts(self._counted.posteriors())
        return graphs.from_record(self.declared, self.priors, self.episodes)

    def _pruned(self) -> "Posterior":
        """Return the posterior on the union of the edges that are now plausible, if it can count again."""
        if not self.declared.candidates or self.episodes is None:
            return self
        union = graphs.union_of(self.declared, self._parents)
        fresh = Posterior(self.declared, self.priors, union=union)._recounted(self._history)
        return fresh._with(_parents=self._parents)

    def _recounted(self, history: History) -> "Posterior":
        """Return this unobserved posterior with a history that has kept everything."""
        placed = self.structure.observe(cast(Record, history.seen))
        return self._believing(self._counting(history, placed))._with(_history=history)

    def edge_probabilities(self) -> pd.Series:
        """Return the probability of each of the structure's candidate edges.

        It is exact where no tables are shared. Otherwise it comes from Gibbs chains, and `NotConverged` is
        raised if they disagree. A child's parent sets are compared on the observations that show all its
        candidates.

        Returns
        -------
        pandas.Series
            By ``parent`` and ``child``. ``attrs["standard_error"]`` is the largest Monte Carlo error.

        Examples
        --------
        >>> graph = nx.DiGraph()
        >>> graph.add_nodes_from([("a", {"layer": 0}), ("b", {"layer": 1})], states=2, actions=1)
        >>> unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous")
        >>> states = np.array([[0, 0], [1, 1]] * 2)
        >>> posterior = bd.Posterior(unsure).observe(bd.Episode(states, 0 * states, 0.0 * states))
        >>> posterior.edge_probabilities().round(2).to_dict()
        {('a', 'b'): 0.75}
        """
        if not self.declared.candidates:
            raise InputError("the structure has no candidates: give it some, as with candidates='previous'")
        found = self._parents.converged().edges.copy()
        found.attrs["standard_error"] = self._parents.standard_error
        return found

    def with_priors(self, priors: Priors) -> "Posterior":
        """Return the posterior that other priors give for the same observations, without reading a log.

        A prior that needs more than the statistics hold, such as counts per node or per reward value, is
        served from the kept `episodes`. Without those it is an error.
        """
        fresh = Posterior(self.declared, priors, self.elsewhere)._with(_history=self._history)
        return self._carried_to(fresh, {})

    def exploring(self) -> "Posterior":
        """Return the posterior under the priors as an agent holds them; see `Priors.exploring`."""
        held = self.priors.exploring()
        same = all(held.of(table) is self.priors.of(table) for table in self.layout.classes.values())
        return self if same else self.with_priors(held)

    def _carried_to(self, fresh: "Posterior", grown: Ancestry) -> "Posterior":
        """Return an unobserved posterior with this one's experience, and the states that it inferred."""
        posterior = fresh._filled(self._experience, grown)
        if posterior._kept is not None:
            return posterior
        drawn = (Experience.of(belief, self.priors) for belief in self._completions)
        return posterior._with(_carried=tuple(fresh._filled(one, grown)._counted for one in drawn))

    def _filled(self, experience: Experience, grown: Ancestry) -> "Posterior":
        """Return this unobserved posterior with experience that was laid out for another."""
        seen = None if self._history.hidden else self._history.seen
        try:
            counted = transfer.carried(experience, self._counted, self.priors, grown)
            return self._believing(transfer.caught_up(counted, seen, experience.behind))
        except NotSufficient as error:
            placed = None if seen is None else self.prior_layout.place(self.structure.observe(seen))
            if placed is None or np.count_nonzero(placed.cell >= 0) != experience.statistics.count.sum():
                raise InputError(f"{error}, and not all the episodes were kept: fit the log again") from None
        return self._believing(self.prior()._counting(self._history, placed))

    def on(self, structure: Network, priors: Priors | None = None) -> "Posterior":
        """Return what is known, applied to another structure.

        Classes are matched by signature. Where a node or a variable has the same parents but more labels,
        such as a new action, its table keeps what was learned, and the new rows start from the prior.

        Parameters
        ----------
        structure
            Another graph or factored MDP.
        priors
            For the classes that the posterior has never seen, which are otherwise an error. Where its
            present prior can predict one (`Regression`, `Model`, or `Hierarchical` for a new node of a known
            class), it keeps that prior, unless ``priors.by_class`` names it.

        Returns
        -------
        Posterior
            It still holds the classes that the structure lacks.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> short, long = (bd.problems.river_swim(horizon=horizon).structure for horizon in (3, 30))
        >>> bd.Posterior(short).on(long).structure == long
        True
        """
        _check_kinds(structure, priors)
        if structure != self.declared and (self.declared.candidates or structure.candidates):
            if self.episodes is None or not structure.same_variables(self.declared):
                raise InputError(
                    "with candidate edges, a posterior carries over only by its kept episodes, to other "
                    "edges between the same nodes: fit the log on the new structure"
                )
            return Posterior(structure, priors or self.priors)._recounted(self._history)._pruned()
        if structure in (self.declared, self.structure):
            return self
        offered, grown = priors and priors.keyed(structure), ancestry(self.declared, structure, self.layout)
        priors = transfer.extended(self.priors, self.layout, structure, offered, grown)
        refined = priors.refine(structure)
        grown, here = ancestry(self.structure, refined, self.layout), refined.layout.classes
        gone = here.keys() | {old for olds in grown.values() for old in olds}
        elsewhere = [
            replace(table, members=()) for key, table in self.layout.classes.items() if key not in gone
        ]
        fresh = Posterior(structure, priors.only_for([*here.values(), *elsewhere]), elsewhere)
        history = self._history
        if grown and history.seen is not None and (seen := relabelled(history.seen, self.structure, refined)):
            history = history._replace(seen=seen)
        elif here.keys() != self.structure.layout.classes.keys() or not self.structure.same_wiring(structure):
            history = history.without_values(self.structure)
        grown = transfer.without_double_counting(grown, priors, self.layout, refined)
        return self._carried_to(fresh._with(_history=history), grown)

    def mean(self) -> DAMDP | FactoredMDP:
        """Return the model made of each table's expectation."""
        parts = self.whole.posteriors() if self.structure.real else []
        functions = [part.expected() if isinstance(part, Functional) else None for part in parts]
        return self._with_functions(self.structure.model(self.whole.mean()), functions)

    def _with_functions(
        self, model: Tables, functions: Sequence[ChildModel | Averaged | None]
    ) -> DAMDP | FactoredMDP:
        """Return a model that also has each block's function, for other grids and contexts."""
        pairs = zip(self.prior_layout.blocks, functions, strict=False)
        found = {
            c.signature: one for block, one in pairs for c in block.classes if one and c.real and c.members
        }
        model.functions, model.context = ByClass(self.structure.layout, found), self.context
        return cast(DAMDP | FactoredMDP, model)

    def at(self, context: Mapping[Label, Label] | None) -> "Posterior":
        """Return the posterior whose tables, draws and models are those in one context.

        Until then, its tables are in the typical one: the middle of each interval, and each first label.

        Parameters
        ----------
        context
            A number or a label for each context variable.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> graph = nx.DiGraph()
        >>> graph.add_node("stall", states=1, actions=2)
        >>> s = bd.Structure(graph, share="none", reward_range=(0, 1), context={"day": ["work", "rest"]})
        >>> bd.Posterior(s).at({"day": "rest"}).context
        array([1.])
        """
        if context is None and self.context is not None:
            return self
        vector = self.structure.context_vector(context)
        posterior = self._with(_counted=self._counted.at(vector), context=vector)
        if "_refitted" in vars(self) or any(isinstance(one, Refitted) for one in self._counted.priors):
            vars(posterior)["_refitted"] = self._refitted.at(vector)  # one fit serves every context
        return posterior

    def table(
        self,
        node: Label,
        kind: Literal["transition", "reward"] | None = None,
        *,
        draws: int = 1000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Return what is known of one node's transition probabilities or mean rewards.

        Parameters
        ----------
        node
            A node or, in a factored MDP, a state variable or a reward term.
        kind
            ``"reward"`` asks for a node's rewards instead of its transitions. A reward term needs none.
        draws, seed
            The draws that the sd and the interval are estimated from.

        Returns
        -------
        pandas.DataFrame
            A column of labels for each parent and for the next state, or for a reward's state and action.
            Then ``count``, the observations at all the nodes that share the table; the posterior ``mean``
            and ``sd``; and the 90% interval, from ``5%`` to ``95%``. Illegal actions and whatever would
            follow a terminal state have no row. A terminal state's reward is its payoff.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> structure = bd.problems.river_swim(states=2, horizon=2).structure
        >>> bd.Posterior(structure, bd.Priors(bd.priors.Dirichlet())).table(1).iloc[:2, :5]
           state of 0  action of 0  state of 1  count  mean
        0           0            0           0      0   0.5
        1           0            0           1      0   0.5
        """
        entries = entries_of(self.structure, node, kind)
        return summarise(self.whole, entries, draws, seed)

    def sample(self, key: jax.Array | int) -> DAMDP | FactoredMDP:
        """Draw a model, with its rewards' noise, using a JAX key or a whole number as the seed.

        Where there are candidate edges, its ``structure`` is a drawn graph.
        """
        parts = draw_once(self.whole, as_key(key))
        distributions = {
            signature: rewards
            for block, draw in zip(self.prior_layout.blocks, parts, strict=True)
            for signature, rewards in reward_distributions(block, draw).items()
            if signature in self.structure.layout.classes
        }
        model = self.structure.model(
            self.prior_layout.assemble([draw.cells for draw in parts]), distributions
        )
        if self.declared.candidates:
            model = graphs.on_drawn_graph(model, self._parents, self.priors, generator(key))
        model.drawn = True
        return self._with_functions(model, [draw.conditional for draw in parts])

    def draw_vectors(self, draws: int, seed: Seed) -> np.ndarray:
        """Draw model vectors, one per row."""
        drawn = draw_blocks(self.whole, draws, generator(seed))
        return np.asarray(self.prior_layout.assemble([draw.cells.T for draw in drawn])).T

    @property
    def numpyro_model(self) -> Callable[..., None]:
        """All the priors' models and their likelihood, for NumPyro's ``MCMC``, ``Predictive`` and the like.

        Each class's table is a deterministic site of its name. A prior's own sites begin with the name of its
        first class, as ``reward_all.mean`` and ``reward_all.observed`` do. Called with ``observed=False``, it
        draws the observations too. It needs the `episodes`, and leaves out what a missing value touches.

        Examples
        --------
        >>> import jax
        >>> from numpyro.infer import Predictive
        >>> structure = bd.problems.river_swim(states=2, horizon=1).structure
        >>> priors = bd.Priors(bd.priors.Known([0.5, 0.5]), bd.priors.Normal(1))
        >>> model = bd.Posterior(structure, priors).numpyro_model
        >>> Predictive(model, num_samples=5)(jax.random.key(0))[structure.find(0, "reward").name].shape
        (5, 2, 2)
        """
        placed = Observations(np.zeros((0, 1), np.int32), np.zeros((0, 1)))
        if self._kept is not None:
            placed = self.prior_layout.place(self.structure.observe(self._kept))
        elif self.statistics.count.any():
            raise InputError(
                "numpyro_model needs the single observations, and not all the episodes were kept"
            )
        return joint_model(
            self._counted,
            self._counted.rows(placed, self._history.stamps(placed), self._inputs(self._history, placed)),
        )

    def log_evidence(self) -> pd.Series:
        """Return the log marginal likelihood of what each class observed, in float64; its sum is the total.

        Classes that share parameters have one entry, named by their keys joined with " + ". `Known`
        rewards have no likelihood, so add 0. It is an error if a prior has no closed form for it.
        """
        return log_evidence(self._counted, self._on_tables)

    def to_arviz(
        self, draws: int = 1000, *, seed: int = 0, groups: Collection[str] = (), check: bool = True
    ) -> "xr.DataTree":
        """Return draws for ArviZ. Each class is a variable of its name, with the labels as coordinates.

        Parameters
        ----------
        draws
            Draws per chain. Conjugate priors give one chain of independent draws. Where a prior ran MCMC
            there are four chains, no longer than it ran them, and ``sample_stats`` has their divergences.
        seed
            The seed of the draws.
        groups
            Which to add to ``posterior``, ``prior`` and ``observed_data``:

            - ``"posterior_predictive"``: new counts and average rewards in the observed contexts and,
              if `episodes` were kept, a new state and reward for each visit (a node in an episode).
            - ``"log_likelihood"``: one term per visit, for ``az.loo``. If no episodes were kept, only
              the total, which is enough for ``az.psense_summary``.
            - ``"log_prior"``.

            With the first two together, ArviZ's checks see one variable per visit: ``reward`` if every
            visit has one, else ``state_index`` if every visit has one, else ``outcome``, which is the
            reward where there is one and otherwise the state. The rest are there as coordinates.
        check
            False gives even chains that did not converge, to find out why.
        """
        belief = self.whole if check else self._refitted
        times = self._history.named.stamps.time
        return to_arviz(belief, self.prior()._counted, self.episodes, draws, seed, groups, times)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file for `load_posterior`."""
        storage.save(storage.with_history(self.to_dataset(), self._history), path)

    def to_dataset(self, later: Statistics | None = None, leading: tuple[str, ...] = ()) -> "xr.Dataset":
        """Return the declarations and all the statistics, without the episodes, for `from_dataset`.

        With ``later`` statistics, it is of the posteriors along ``leading`` dimensions that a run led to.
        """
        dataset = storage.to_dataset(self.prior_layout, self.priors, later or self.statistics, leading)
        return transfer.with_own_statistics(dataset, self._experience)


def load_posterior(path: str | os.PathLike[str], priors: Priors | None = None) -> Posterior:
    """Read a posterior that `Posterior.save` wrote.

    Parameters
    ----------
    path
        The netCDF file.
    priors
        Priors to use in place of the stored ones. Those that are code, as a `Model` is, must be given again.

    Returns
    -------
    Posterior
        It is as it was saved.

    Examples
    --------
    >>> posterior = bd.Posterior(bd.problems.river_swim(states=2, horizon=2).structure)
    >>> posterior.save("posterior.nc")
    >>> bd.load_posterior("posterior.nc").structure == posterior.structure
    True
    """
    from bayes_damdp.files import netcdf

    dataset = storage.load(path)
    with netcdf.decoding(path):
        return from_dataset(dataset, priors)


def from_dataset(dataset: "xr.Dataset", priors: Priors | None = None) -> Posterior:
    """Return the posterior in a dataset of `storage.to_dataset`."""
    stored = storage.read(dataset)
    fresh = Posterior(
        stored.structure, priors or storage.read_priors(dataset), stored.elsewhere, stored.union
    )
    experience = Experience(
        stored.layout, stored.values, stored.statistics, *transfer.own_statistics(dataset)
    )
    return fresh._with(_history=stored.history)._filled(experience, {})


def starting_from(structure: Network, priors: Priors | Posterior | None) -> Posterior:
    """Return the posterior that learning on ``structure`` starts from."""
    return priors.on(structure) if isinstance(priors, Posterior) else Posterior(structure, priors)


def fit(
    structure: Network,
    log: LogSource,
    priors: Priors | Posterior | None = None,
    *,
    columns: Columns | None = None,
    missing: Iterable[float | str] | None = None,
) -> Posterior:
    """Return the posterior given logged episodes.

    Parameters
    ----------
    structure
        The graph and its classes.
    log
        A DataFrame or a file with one row per episode and node, in any order, and columns
        ``episode``, ``node``, ``state``, ``action`` and ``reward``. For a `FactoredStructure`, one row
        per step, with a column for each variable and reward term, and optionally ``step`` or ``time``
        and ``unit``. Rewards that are `Known` need no column, nor do a single node's name and episodes.
    priors
        Priors, or an earlier posterior to continue from. None means the default priors.
    columns
        The log's own headings where they differ, as in ``{"episode": "Date", "node": "Shop"}``.
    missing
        The log's own codes for a missing value, as in ``[-99]``.

    Returns
    -------
    Posterior
        It keeps the episodes, so that `Posterior.update` can recognise them in a later log.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_node("advert", states=1, actions=["red", "blue"])
    >>> structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    >>> log = pd.DataFrame({"state": 0, "action": ["red", "blue", "blue"], "reward": [0, 1, 1]})
    >>> posterior = bd.fit(structure, log, bd.Priors(reward=bd.priors.Categorical([0, 1])))
    >>> posterior.mean().rewards["advert"].round(2).tolist()
    [[0.33, 0.75]]
    """
    return starting_from(structure, priors).update(log, columns=columns, missing=missing)


def _flat(episodes: Episode | Steps) -> Episode | Steps:
    return joined(episodes)  # type: ignore[type-var]


def _inferred(counted: Belief) -> Belief:
    needed = any(isinstance(prior, Refitted) for prior in counted.priors)
    return counted.inferred(as_key(0)) if needed else counted


def _check_kinds(structure: object, priors: object) -> None:
    if not isinstance(structure, Network):
        raise InputError(f"expected a Structure, such as problem.structure, not {type(structure).__name__}")
    if not isinstance(priors, Priors | None):
        raise InputError(f"expected bd.Priors(transition=..., reward=...), not {type(priors).__name__}")
