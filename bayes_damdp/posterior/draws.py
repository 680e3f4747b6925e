"""Draws of a belief, on the host."""

from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.keys import as_key, generator
from bayes_damdp.model import ChildModel, Selection
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.planning.evaluation import batches
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.likelihood import as_modelled
from bayes_damdp.priors import Draw, Prior
from bayes_damdp.priors.chains import chains_in, is_chains
from bayes_damdp.priors.draw import as_draw, map_parameters
from bayes_damdp.priors.numerics import Array, to_device
from bayes_damdp.priors.protocol import Functional, HostSampler, Restrictable, on_host


def draw_once(belief: Belief, key: jax.Array) -> list[Draw]:
    """Return one draw of each block."""
    parts = belief.completion(key).posteriors()
    drawn = jax.device_get(_sample([None if on_host(part) else to_device(part) for part in parts], key))
    return [
        draw or as_draw(part.sample(jax.random.fold_in(key, at)))
        for at, (part, draw) in enumerate(zip(parts, drawn, strict=True))
    ]


@jax.jit
def _sample(parts: list[Prior | None], key: jax.Array) -> list[Draw | None]:
    return [
        None if part is None else as_draw(part.sample(jax.random.fold_in(key, at)))
        for at, part in enumerate(parts)
    ]


def draw_blocks(
    belief: Belief, count: int, rng: np.random.Generator, *, in_order: bool = False, likelihood: bool = True
) -> list[Draw]:
    """Return each block's draws along a leading axis.

    A prior that holds chains gives their draws in random order or, ``in_order``, as `Chains.at` counts them.
    Without ``likelihood``, only the tables are wanted, and no prior's model is run.
    """
    if completions := belief.completions:
        order = rng.permutation(len(completions))[:count]
        each = [
            draw_blocks(completions[at], -(-count // len(order)), rng, likelihood=likelihood) for at in order
        ]
        return [_interleaved(parts, count) for parts in zip(*each, strict=True)]
    drawn = []
    for block, part in zip(belief.prior_layout.blocks, belief.posteriors(), strict=True):
        draw, sites = _draw_many(part, count, rng, in_order)
        drawn.append(as_modelled(part, block, draw, sites, rng) if likelihood else draw)
    return drawn


def draw_selected(
    belief: Belief, selection: Selection, draws: int, seed: int
) -> Iterator[tuple[np.ndarray, list[Draw]]]:
    """Yield, a few at a time, model vectors with only some entries, and the draws that they come from.

    A prior that is `Restrictable` draws nothing else.
    """
    layout, parts = belief.prior_layout, [] if belief.completions else [*belief.posteriors()]
    entries, cells = layout.placement[selection.entries], list(layout.cells)
    wanted, sources = np.zeros(layout.layout.size, bool), np.zeros(layout.layout.size, np.int32)
    wanted[entries] = True
    for at, part in enumerate(parts):
        if isinstance(part, Restrictable) and not (own := wanted[cells[at]]).all() and own.any():
            parts[at], cells[at] = part.restricted(own), cells[at][own]
    sources[np.concatenate(cells)] = np.arange(size := sum(map(len, cells)))
    sources = sources[entries]
    for count, own_seed in batches(max(size, len(entries)), draws, seed):
        rng = generator(own_seed)
        drawn = [_draw_many(part, count, rng, False)[0] for part in parts]
        drawn = drawn or draw_blocks(belief, count, rng, likelihood=False)
        vectors = np.concatenate([draw.cells for draw in drawn], 1).take(sources, 1)
        yield np.asarray(selection.layout.completed(vectors), float), drawn


def _interleaved(draws: Sequence[Draw], count: int) -> Draw:
    """Return the first ``count`` of several equally long series of draws, taking from each in turn."""
    leaves = [np.stack(parts, 1) for parts in zip(*map(jax.tree.leaves, draws), strict=True)]
    joined = [leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:])[:count] for leaf in leaves]
    return _reshaped(jax.tree.unflatten(jax.tree.structure(draws[0]), joined))


def _reshaped(draw: Draw) -> Draw:
    """Return draws with their rewards' distribution rebuilt, so that its batch shape has the leading axis."""
    if isinstance(draw.rewards, Distribution):
        return draw._replace(rewards=map_parameters(np.asarray, draw.rewards))
    return draw


def _draw_many(
    posterior: Prior, count: int, rng: np.random.Generator, in_order: bool
) -> tuple[Draw, Mapping[str, Array]]:
    """Return a posterior's draws and, if it holds chains, the draws of those that they were made from."""
    if isinstance(posterior, HostSampler):
        return posterior.sample_many(rng, count), {}
    positions, chains = np.arange(count), chains_in(posterior)
    if chains is not None and not in_order:
        positions = np.resize(rng.permutation(chains.diverging.size), count)
    draw = _reshaped(jax.device_get(_draw(to_device(posterior), as_key(rng.integers(2**31)), positions)))
    return draw, {} if chains is None else chains.sites(positions)


@jax.jit
def _draw(posterior: Prior, key: jax.Array, positions: jax.Array) -> Draw:
    def one(key_and_position: tuple[jax.Array, jax.Array]) -> Draw:
        key, position = key_and_position
        pinned = jax.tree.map(lambda x: x.at(position) if is_chains(x) else x, posterior, is_leaf=is_chains)
        return as_draw(pinned.sample(key))

    return jax.lax.map(one, (jax.random.split(key, len(positions)), positions))


def expected_functions(belief: Belief) -> list[ChildModel | Averaged | None]:
    """Return each block's function of real inputs, on average over the posterior, or None if it has none."""
    each = [
        [part.expected() if isinstance(part, Functional) else None for part in one.posteriors()]
        for one in belief.completions or [belief]
    ]
    return [_averaged(functions) for functions in zip(*each, strict=True)]


def _averaged[Function](functions: Sequence[Function]) -> Function:
    """Return the average of equally likely functions: draws from each in turn, or their mean parameters."""

    def joined(*parts: np.ndarray) -> np.ndarray:
        if not isinstance(functions[0], Averaged):
            return np.mean(parts, 0)
        draws = np.arange(len(parts[0]))
        return np.stack(parts)[draws % len(parts), draws]

    return jax.tree.map(joined, *functions) if len(functions) > 1 else functions[0]
