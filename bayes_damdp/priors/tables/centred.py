"""A prior around what a simulator or an older system says."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Tables, arrays, checked_table
from bayes_damdp.priors.block import Block, Parameter, fits
from bayes_damdp.priors.protocol import Prior, Traits
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.normal import Normal, NormalInverseGamma


@runtime_checkable
class HasModel(Protocol):
    """A problem with known tables."""

    @property
    def model(self) -> Tables: ...


class Centred(NamedTuple):
    """Each row or mean reward is expected to be a given table's, which is worth ``strength`` observations.

    It binds to a `Dirichlet` for transitions, and to a `NormalInverseGamma` or `Normal` for rewards.

    Parameters
    ----------
    table
        A table, a table per class key, or a model such as a `DAMDP`.
    strength
        Pseudo-observations per row or per reward: a number, an array over the rows, or either by
        class key.
    noise
        The rewards' standard deviation, if it is known.
    doubt
        The share of each row's strength that is spread evenly, so that a next state which the table
        rules out can still be learned. With 0, observing one is an error.
    """

    table: Parameter | HasModel
    strength: Parameter = 10.0
    noise: Parameter | None = None
    doubt: float = 0.01

    @property
    def tables(self) -> Parameter:
        """The ``table``, with arrays by class in place of a model."""
        if not isinstance(self.table, HasModel):
            return self.table
        return dict(self.table.model.transitions) | dict(self.table.model.rewards)

    @property
    def traits(self) -> Traits:
        return Traits(suits=lambda root: fits(self.tables, root))

    def bind(self, block: Block) -> Prior:
        given = self.tables
        tables = {c.signature: checked_table(c, block.entry(given, c, "table")) for c in block.classes}
        centre = block.spread(tables, "table")
        strength = block.contexts().spread(self.strength, "strength", positive=True)
        if block.classes[0].kind == "transition":
            doubt = arrays.numbers(self.doubt, "the doubt of a Centred prior", ())
            if not 0 <= doubt <= 1:
                raise InputError(f"the doubt of a Centred prior must be from 0 to 1, not {self.doubt!r}")
            support = block.support().reshape(-1, block.outcomes)
            even = support / support.sum(1, keepdims=True)
            rows = (1 - doubt) * centre.reshape(support.shape) + doubt * even
            return Dirichlet([strength[:, None] * rows])
        if self.noise is None:
            return NormalInverseGamma().bind(block)._replace(loc=centre, strength=strength)
        noise = block.spread(self.noise, "noise", positive=True)
        return Normal(noise, centre, noise / np.sqrt(strength))
