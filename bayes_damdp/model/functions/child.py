"""A child as a function of its inputs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from bayes_damdp.model.arrays import Array
from bayes_damdp.model.layout import TableClass

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


class ChildModel(Protocol):
    """A model of a child given its inputs, which need not be those of a row of its table. It is a pytree."""

    def distribution(self, table: TableClass, at: Mapping[str, Array]) -> "Distribution":
        """Return the child's distribution at each of the inputs, which are as `TableClass.at` gives them."""
