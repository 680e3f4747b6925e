"""What is known about a structure's tables."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, cast

import jax
import numpy as np
import pandas as pd

from bayes_damdp.data import Columns, LogCounts, LogSource, parse_log
from bayes_damdp.data.records import Records, Stamps, joined, listed
from bayes_damdp.errors import InputError
from bayes_damdp.keys import Seed, as_key, generator
from bayes_damdp.model import (
    DAMDP,
    ByClass,
    ChildModel,
    Episode,
    FactoredMDP,
    Network,
    Rows,
    Steps,
    TableClass,
    Tables,
)
from bayes_damdp.model.display import Described, Part, by_class
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import carrying, storage
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks, draw_once, expected_functions
from bayes_damdp.posterior.evidence import log_evidence
from bayes_damdp.posterior.export import to_arviz
from bayes_damdp.posterior.generative import joint_model
from bayes_damdp.posterior.inference import Inference
from bayes_damdp.posterior.origin import Origin
from bayes_damdp.posterior.parents import union as graphs
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.posterior.state import PosteriorState
from bayes_damdp.posterior.tables import entries_of, summarise, uncluttered
from bayes_damdp.priors import Known, Priors, Statistics
from bayes_damdp.priors.draw import reward_distributions
from bayes_damdp.priors.numerics import to_device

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

    def __init__(self, structure: Network, priors: Priors | None = None) -> None:
        _check_kinds(structure, priors)
        self._hold(Inference(PosteriorState.unobserved(structure, priors or Priors())), None)

    def _hold(self, inference: Inference, context: np.ndarray | None) -> None:
        self._inference, self._state, self.context = inference, inference.state, context
        self.structure, self.declared = self._state.structure, self._state.declared
        self.priors, self.layout = self._state.priors, self._state.layout

    @classmethod
    def _from(cls, inference: Inference, context: np.ndarray | None = None) -> "Posterior":
        posterior = cls.__new__(cls)
        posterior._hold(inference, context)
        return posterior

    def _with(self, state: PosteriorState) -> "Posterior":
        return self._from(Inference(state), self.context)

    def _in_context(self, belief: Belief) -> Belief:
        if self.context is None:
            return belief
        return replace(belief.at(self.context), completions=tuple(map(self._in_context, belief.completions)))

    @property
    def statistics(self) -> Statistics:
        """What was observed, per cell of ``layout``."""
        return self._state.counted.statistics

    @property
    def episodes(self) -> Episode | Steps | None:
        """Everything that was observed: an `Episode` with one episode per row, or `Steps`.

        It is None unless all of it was kept, and where such arrays would be large and mostly empty.
        """
        return self._state.episodes

    @property
    def rows(self) -> Records | None:
        """The same as `episodes`, with episodes as a list of visits, however few each has."""
        return None if self._state.kept is None else listed(self.structure, self._state.kept)

    def completed_rows(self) -> Records | None:
        """Return the `rows` once for each draw of their missing states; None if none is drawn."""
        records = self._inference.completed_records()
        return listed(self.structure, joined(*records)) if records else None  # type: ignore[type-var]

    @property
    def times(self) -> np.ndarray:
        """When each of the `episodes` was, in episodes or steps from the first."""
        return self._state.history.named.stamps.time

    @property
    def log_counts(self) -> LogCounts | None:
        """How many rows of its logs were used and dropped; None if it read no log."""
        return self._state.history.counts

    @property
    def prior_layout(self) -> PriorLayout:
        """How the cells of ``layout`` divide among the priors."""
        return self._state.counted.prior_layout

    @cached_property
    def whole(self) -> Belief:
        """The belief over every cell, in float64 on the host.

        MCMC and the inference of missing states run when this is first used, and may raise `NotConverged`.
        """
        return self._in_context(self._inference.converged())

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
            graphs.check_covers(self.declared, self.structure, lambda: self._state.parents)
        drawn = []
        for key, table in self.layout.classes.items():
            seen = self.statistics.count[self.layout.span(key)].reshape(-1, table.outcomes).any(1)
            drawn.append(np.repeat(table.possible.ravel() | seen, table.outcomes))
        belief = Belief.unobserved(
            self.structure,
            self.declared,
            self.layout,
            self._state.on_tables.exploring(),
            np.concatenate(drawn),
        )
        origin = Origin.of(self, *self._identity(), *map(np.asarray, jax.tree.leaves(belief.priors)))
        belief = replace(
            belief.counting_as([self._state.counted, *self._inference.completions][-1]),
            origin=origin,
            mark=origin.mark,
        )
        return to_device(belief.refitted(as_key(0)).totalled())

    def _identity(self) -> list[object]:
        """Return what tells this posterior from others whose priors bind to the same numbers."""
        stated = [self.priors.of(table) for table in self.layout.classes.values()]
        numbers = [leaf for leaf in jax.tree.leaves(stated) if isinstance(leaf, int | float)]
        names = [type(prior).__name__ for prior in stated]
        return [
            self.declared.fingerprint,
            names,
            numbers,
            self.statistics.count,
            self._state.history.named.hashes,
        ]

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
        PooledRewards(explore=True, exceptions=True)
        """
        start = None if belief.origin is None or belief.mark is None else belief.origin.find(belief.mark)
        if not isinstance(start, Posterior):
            raise InputError("Posterior.of needs a belief that posterior.belief() made")
        return start._with(start._held.advanced(belief))

    @cached_property
    def _held(self) -> PosteriorState:
        """The state that an agent starts from, which has no episodes."""
        state = replace(self._state.without_episodes(), completed=self._inference.completions, blanks=None)
        return self._with(state).exploring()._state

    def with_statistics(self, statistics: Statistics) -> "Posterior":
        """Return the posterior with these statistics instead, once they are checked against the priors.

        They do not serve a prior that keeps its own, such as `Drifting`: see `among` for that.
        """
        return self._with(self._state.with_statistics(statistics))

    def among(self, chosen: np.ndarray) -> "Posterior":
        """Return the posterior given only those of its `rows` that a Boolean array chooses."""
        if (rows := self.rows) is None:
            raise InputError("the posterior did not keep all its episodes or steps")
        state, placed = self._state, self._state.placed(rows)
        wanted = np.tile(chosen, 2) if isinstance(rows, Rows) else chosen[:, None]
        counted = state.counted_afresh(rows, placed._replace(cell=np.where(wanted, placed.cell, -1)))
        return self._with(state.emptied().believing(counted))

    def keeping(self, episodes: Episode | Steps | None) -> "Posterior":
        """Return the posterior with the episodes that its statistics came from attached, not counted.

        Their ids count from 0. None withholds the `episodes` that it has.
        """
        if episodes is None:
            return self._with(self._state.without_episodes())
        history = self._state.history._replace(seen=_flat(episodes), ids=None, hidden=False)
        return self._with(replace(self._state, history=history))

    def with_blanks(self, episodes: Episode | Steps, stamps: Stamps) -> "Posterior":
        """Return the posterior that infers the missing states of some episodes which it has counted.

        They must be an agent's that did not know those states either.
        """
        return self._with(replace(self._state, blanks=(episodes, stamps)))

    def prior(self) -> "Posterior":
        """Return what was believed before anything was observed."""
        return self._with(self._state.emptied())

    def observe(self, episodes: Episode | Steps) -> "Posterior":
        """Return the posterior after more episodes, given as arrays of positions that are not checked."""
        return self._with(self._state.with_episodes(_flat(episodes)))

    def update(
        self, log: LogSource, *, columns: Columns | None = None, missing: Iterable[float | str] | None = None
    ) -> "Posterior":
        """Return the posterior after another log; see `fit`.

        Episodes or steps that were already counted are completed with what the log adds to them.
        """
        classes = [table for table in self.structure.classes.values() if table.kind == "reward"]
        known = {name for one in classes if isinstance(self.priors.of(one), Known) for name in one.members}
        parsed = parse_log(self.structure, log, columns, missing, known, alone=False)
        return self._with(self._state.with_log(parsed))

    def edge_probabilities(self) -> pd.Series:
        """Return the probability of each of the structure's candidate edges.

        It is exact where no tables are shared. Otherwise it comes from Gibbs chains, and `NotConverged` is
        raised if they disagree. Where states are missing, it is the average over their draws.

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
        each = [one.converged() for one in self._inference.parents]
        edges = pd.concat([one.edges for one in each], axis=1)
        found, between = edges.mean(axis=1).rename("probability"), edges.sem(axis=1).fillna(0).max()
        found.attrs["standard_error"] = max(float(between), *(one.standard_error for one in each))
        return found

    def with_priors(self, priors: Priors) -> "Posterior":
        """Return the posterior that other priors give for the same observations, without reading a log.

        A prior that needs more than the statistics hold, such as counts per node or per reward value, is
        served from the kept `episodes`. Without those it is an error.
        """
        _check_kinds(self.declared, priors)
        return self._with(carrying.under_priors(self._inference, priors or Priors()))

    def exploring(self) -> "Posterior":
        """Return the posterior under the priors as an agent holds them; see `Priors.exploring`."""
        held = self.priors.exploring()
        same = all(held.of(table) is self.priors.of(table) for table in self.layout.classes.values())
        return self if same else self.with_priors(held)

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
        if structure == self.declared or (structure == self.structure and not self.declared.candidates):
            return self
        context = self.context if [*structure.context.items()] == [*self.structure.context.items()] else None
        return self._from(Inference(carrying.on_structure(self._inference, structure, priors)), context)

    def mean(self) -> DAMDP | FactoredMDP:
        """Return the model made of each table's expectation."""
        functions = expected_functions(self.whole) if self.structure.real else []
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
        return self._from(self._inference, self.structure.context_vector(context))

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
            A node or, in a factored MDP, a state variable or a reward term. Or the name of a class.
        kind
            ``"reward"`` asks for a node's rewards instead of its transitions. A reward term needs none.
        draws, seed
            The draws that the sd and the interval are estimated from.

        Returns
        -------
        pandas.DataFrame
            A column of labels for each parent and for the next state, or for a reward's state and action.
            Then ``count``, the observations at all the nodes that share the table; the posterior ``mean``
            and ``sd``; and the 90% interval, from ``5%`` to ``95%``. What has only one label has no
            column. Illegal actions, next states that the prior rules out, and whatever would follow a
            terminal state have no row. A terminal state's reward is its payoff.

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
        return uncluttered(summarise(self.whole, entries, draws, seed), entries)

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
            parents, rng = self._inference.parents, generator(key)
            model = graphs.on_drawn_graph(model, parents[rng.integers(len(parents))], self.priors, rng)
        model.drawn = True
        return self._with_functions(model, [draw.conditional for draw in parts])

    def draw_vectors(self, draws: int, seed: Seed) -> np.ndarray:
        """Draw model vectors, one per row."""
        drawn = draw_blocks(self.whole, draws, generator(seed), likelihood=False)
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
        return joint_model(self._in_context(self._state.counted), self._state.observed_rows())

    def log_evidence(self) -> pd.Series:
        """Return the log marginal likelihood of what each class observed, in float64; its sum is the total.

        Classes that share parameters have one entry, named by their keys joined with " + ". `Known`
        rewards have no likelihood, so add 0. It is an error if a prior has no closed form for it.
        """
        return log_evidence(self._state.counted, self._state.on_tables)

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
        belief = self.whole if check else self._in_context(self._inference.belief)
        prior, times = self._in_context(self._state.counted.emptied()), self.times
        return to_arviz(belief, prior, self.episodes, draws, seed, groups, times)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file for `load_posterior`."""
        dataset = storage.with_history(self.to_dataset(), self._state.history)
        fixed = {} if self.context is None else {"fixed_context": ("context_variable", self.context)}
        storage.save(dataset.assign(fixed), path)

    def to_dataset(self, later: Statistics | None = None, leading: tuple[str, ...] = ()) -> "xr.Dataset":
        """Return the declarations, the statistics and what missing states need, for `from_dataset`.

        With ``later`` statistics, it is of the posteriors along ``leading`` dimensions that a run led to.
        """
        return carrying.to_dataset(self._inference, later, leading)


def from_dataset(dataset: "xr.Dataset", priors: Priors | None = None) -> Posterior:
    """Return the posterior in a dataset of `storage.to_dataset`."""
    context = dataset["fixed_context"].to_numpy() if "fixed_context" in dataset else None
    return Posterior._from(Inference(carrying.from_dataset(dataset, priors)), context)


def _flat(episodes: Episode | Steps) -> Episode | Steps:
    return joined(episodes)  # type: ignore[type-var]


def _check_kinds(structure: object, priors: object) -> None:
    if not isinstance(structure, Network):
        raise InputError(f"expected a Structure, such as problem.structure, not {type(structure).__name__}")
    if not isinstance(priors, Priors | None):
        raise InputError(f"expected bd.Priors(transition=..., reward=...), not {type(priors).__name__}")
