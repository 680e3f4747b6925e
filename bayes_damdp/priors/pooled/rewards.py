"""The default prior for rewards."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.keys import generator
from bayes_damdp.model import Observations
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, by_class, first_of
from bayes_damdp.priors.models.likelihood import RESOLUTION
from bayes_damdp.priors.numerics import Array, add_at
from bayes_damdp.priors.pooled import effects
from bayes_damdp.priors.pooled.coins import Coins, variation
from bayes_damdp.priors.pooled.effects import Effects
from bayes_damdp.priors.pooled.exceptions import exception_prior
from bayes_damdp.priors.pooled.exploring import ExploringRewards
from bayes_damdp.priors.pooled.groups import Groups
from bayes_damdp.priors.pooled.hierarchy import Fit, Hierarchy
from bayes_damdp.priors.pooled.jackpot import Jackpot, observe_rewards
from bayes_damdp.priors.pooled.variational import Counts
from bayes_damdp.priors.protocol import Traits, together
from bayes_damdp.priors.statistics import Statistics, pool

COIN_STRENGTHS = 3.0 ** np.arange(-4, 14)
COIN_SHARE = 0.5
"""The prior probability that a class's rewards are coin flips."""


class PooledRewards(NamedTuple):
    """Rewards that learn, class by class, their common level, their spread about it and their noise.

    A class whose rewards take two values, such as clicks, has a Beta-binomial model with learned mean and
    strength. Any other has Normal means about a common level, and each entry's noise varies about the
    class's, which may be none at all. ``reward_range`` only says where to look, so a wide one costs little.

    ArviZ shows each class's ``reward_level``, ``reward_spread`` and ``reward_noise``, and whether it is a
    ``reward_coin``.

    Parameters
    ----------
    explore
        Whether to keep a mean that was never tried as uncertain as ``reward_range``, and to allow that a
        reward which has never varied hides a rare jackpot. Classes then share only their ``reward_noise``
        and the share of their entries that are ``reward_constant``. Agents always set this.
    exceptions
        Whether a few means may be unlike the rest of their class, so that one which plainly differs from
        hundreds of others is not pooled away. Exploring needs none.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.Priors().exploring().reward
    PooledRewards(explore=True, exceptions=True)
    """

    explore: bool = False
    exceptions: bool = True

    @property
    def traits(self) -> Traits:
        return Traits("reward", batch=together, exploring=partial(PooledRewards, exceptions=self.exceptions))

    def bind(self, block: Block) -> "SharedRewards | ExploringRewards":
        block.require("reward", self)
        if self.explore:
            return ExploringRewards.of(block)
        owner = np.repeat(np.arange(len(block.classes)), [table.size for table in block.classes])
        hierarchy = Hierarchy.of(
            Groups.of_coins(owner), COIN_STRENGTHS, np.ones(len(COIN_STRENGTHS)), np.ones(1)
        )
        ranges = np.array([table.reward_range for table in block.classes])
        return SharedRewards(block, hierarchy, exception_prior(owner) * self.exceptions, ranges, None)


class BothKinds(NamedTuple):
    """Both kinds of posterior, in units of each range from an ``origin``; ``coin`` is one's probability."""

    origin: np.ndarray
    coin: np.ndarray
    coins: Coins
    chances: Fit
    effects: Effects


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SharedRewards:
    """`PooledRewards` on a block, with what it has learned. It runs on the host."""

    block: Block = field(metadata={"static": True})
    hierarchy: Hierarchy
    exceptional: np.ndarray
    ranges: np.ndarray
    learned: BothKinds | None

    @property
    def traits(self) -> Traits:
        return Traits(
            in_loop=lambda: ExploringRewards.of(self.block),
            approximation="how much rewards pool is inferred approximately",
        )

    def model(self, observations: Observations) -> Array:
        """Declare the model. A coin's two values are here the ends of the range."""
        owner, (low, high) = self._owner, self.ranges[self._owner].T
        coin = numpyro.sample("coin", dist.Bernoulli(jnp.full(len(self.ranges), COIN_SHARE)).to_event(1))[
            owner
        ]
        chance, (mean, noise) = (
            self.hierarchy.model(self.exceptional)[:, 1],
            effects.model(owner, self.exceptional),
        )
        loc, scale = (
            jnp.where(coin, low, low + (high - low) * (mean + 0.5)),
            (1 - coin) * (high - low) * noise,
        )
        return observe_rewards(Jackpot(loc, scale, jnp.where(coin, high, loc), coin * chance), observations)

    def update(self, statistics: Statistics) -> "SharedRewards":
        owner, width = self._owner, self._width
        whole = pool(statistics, owner, len(width))
        origin = np.where(whole.count > 0, whole.mean, self.ranges.mean(1))
        mean = np.where(statistics.count > 0, statistics.mean - origin[owner], 0) / width[owner]
        seen = Statistics(
            1.0 * statistics.count, mean, variation(statistics, width[owner]) / width[owner] ** 2, None
        )
        ends = (self.ranges - origin[:, None]) / width[:, None]
        coins = Coins.of(owner, seen, ends)
        coin = np.where(whole.count > 0, coins.found, COIN_SHARE)
        flips = Counts.of(coins.counts)
        chances = self.hierarchy.with_exceptions(self.hierarchy.fit(flips), flips, self.exceptional)
        normal = Effects.fit(owner, self.exceptional, seen, ends.mean(1))
        return replace(self, learned=BothKinds(origin, coin, coins, chances, normal))

    def sample(self, key: jax.Array) -> Draw:
        return first_of(self.sample_many(generator(key), 1))

    def mean(self) -> np.ndarray:
        (origin, coin, coins, chances, normal), owner = self._learned, self._owner
        rows, weight = self.hierarchy.concentration(chances, coins.counts.sum(1))
        flipped = ((rows + weight * coins.counts) * coins.values[owner]).sum(1)
        return origin[owner] + self._width[owner] * (
            coin[owner] * flipped + (1 - coin[owner]) * normal.mean()
        )

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        (origin, coin, coins, chances, normal), owner, width = self._learned, self._owner, self._width
        flips, shared = rng.random((count, len(coin))) < coin, normal.hyperparameters(rng, count)
        mean, noise, chance = np.zeros((3, count, len(owner)))
        if not flips.all():
            mean, noise = normal.draw(shared, rng)
        (low, high), level, strength = coins.values.T, np.full(flips.shape, 0.5), np.ones(flips.shape)
        if flips.any():
            drawn = self.hierarchy.draw(chances, Counts.of(coins.counts), rng, count)
            chance, strength = drawn.rows[..., 1], np.asarray(drawn.strength)
            level = add_at(owner, chance, len(coin)) / np.bincount(owner)
        own, size = flips[:, owner], (high - low) * np.sqrt(level * (1 - level) / (1 + strength))
        loc, prize = (
            origin[owner] + width[owner] * np.where(own, value[owner], mean) for value in (low, high)
        )
        rewards = Jackpot(loc, ~own * width[owner] * noise, prize, own * chance)
        parameters = by_class(
            self.block,
            reward_level=origin + width * np.where(flips, low + (high - low) * level, shared.level),
            reward_spread=width * np.where(flips, size, shared.spread),
            reward_noise=width * np.where(flips, size * np.sqrt(strength), shared.noise),
            reward_coin=1 * flips,
        )
        return Draw(rewards.mean, rewards, parameters)

    def log_evidence(self, statistics: Statistics) -> float:
        return float(self.log_evidence_by_class(statistics).sum())

    def log_evidence_by_class(self, statistics: Statistics) -> np.ndarray:
        (_, coin, coins, chances, normal), classes = self.update(statistics)._learned, len(self.ranges)
        # A new value has a density. A repeat, or an end of the range, has a mass within the resolution.
        new = (coins.free & (add_at(self._owner, coins.counts.T, classes).T > 0)).sum(1)
        new = np.where(coin == 1, new, add_at(self._owner, normal.seen.count, classes))
        seen = add_at(self._owner, statistics.count, classes)
        evidence = np.where(
            coin == 1, chances.log_evidence + np.log(COIN_SHARE), normal.evidence() + np.log(1 - COIN_SHARE)
        )
        return np.where(
            seen > 0, evidence - seen * np.log(self._width) - (seen - new) * np.log(RESOLUTION), 0
        )

    def log_prior(self, draw: Draw) -> np.ndarray:
        level, spread, noise, coin = (
            draw.parameters[f"reward_{n}"].values for n in ("level", "spread", "noise", "coin")
        )
        sizes = (np.where(coin, 1, part / self._width) for part in (spread, noise))
        # Every strength of a coin is equally likely.
        return ((1 - coin) * effects.log_density((level - self.ranges.mean(1)) / self._width, *sizes)).sum(1)

    @property
    def _learned(self) -> BothKinds:
        return self.learned or self.update(Statistics(*np.zeros((4, len(self._owner)))))._learned

    @property
    def _owner(self) -> np.ndarray:
        return np.asarray(self.hierarchy.groups.owner)

    @property
    def _width(self) -> np.ndarray:
        return self.ranges[:, 1] - self.ranges[:, 0]
