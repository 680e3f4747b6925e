"""What a prior's draw holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.model import Axis, ChildModel, TableClass
from bayes_damdp.model.functions.distributions import broadcast, map_parameters
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.numerics import Array


class Draw(NamedTuple):
    """Drawn cells, with what else was drawn on the way to them.

    Attributes
    ----------
    cells
        The block's vector: probabilities and mean rewards.
    rewards
        The NumPyro distribution of the block's rewards, or one per class key. None if nothing is said of
        their noise.
    parameters
        Arrays or `Labelled` arrays by name, which `Posterior.to_arviz` exports beside the tables.
    conditional
        The drawn model itself, as a pytree, where it says more than its tables.
    observed
        The chance of seeing each next state, where the prior's ``model`` may not take that from the cells.

    Examples
    --------
    >>> import numpy as np
    >>> import bayes_damdp as bd
    >>> bd.priors.Draw(np.array([0.2, 0.8]), parameters={"tilt": 0.3}).parameters
    {'tilt': 0.3}
    """

    cells: Array
    rewards: Any = None
    parameters: Any = None
    conditional: ChildModel | None = None
    observed: Array | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Labelled:
    """An array whose last axes have names and labels."""

    values: Array
    axes: tuple[Axis, ...] = field(metadata={"static": True})


def as_draw(drawn: Array | Distribution | Draw) -> Draw:
    """Return what a prior's ``sample`` gave as a `Draw`: it may be just cells, or a distribution."""
    if isinstance(drawn, Draw):
        return drawn
    return (
        Draw(drawn.mean, broadcast(drawn, drawn.batch_shape))
        if isinstance(drawn, Distribution)
        else Draw(drawn)
    )


def reward_distributions(block: Block, draw: Draw) -> dict[str, Distribution]:
    """Return each class's drawn distribution of rewards, with the draw's leading axes and the table's."""
    if draw.rewards is None or isinstance(draw.rewards, Mapping):
        return {key: map_parameters(lambda same: same, one) for key, one in (draw.rewards or {}).items()}
    axis, starts = draw.cells.ndim - 1, np.searchsorted(block.kept, block.edges)

    def of_class(number: int, table: TableClass) -> Distribution:
        own = Block([table], block.kept[starts[number] : starts[number + 1]] - block.edges[number])
        at = (*[slice(None)] * axis, slice(starts[number], starts[number + 1]))
        return map_parameters(
            lambda part: own.split(np.asarray(part)[at], axis)[table.signature], draw.rewards
        )

    return {table.signature: of_class(number, table) for number, table in enumerate(block.classes)}


def in_plates(site: Mapping[str, Any]) -> Array | Labelled:
    """Return the value at a site of a NumPyro trace, with its axes named after the plates that it is in."""
    value = jnp.asarray(site["value"])
    batch = value.ndim - (len(site["fn"].event_shape) if "fn" in site else 0)
    plates = {batch + plate.dim: plate for plate in site.get("cond_indep_stack", ())}
    # A deterministic site need not have the shape of its plates.
    names = {at: one.name for at, one in plates.items() if at >= 0 and value.shape[at] == one.size}
    sizes = enumerate(value.shape)
    axes = (Axis(names.get(at, f"{site['name']}_dim_{at}"), tuple(range(size))) for at, size in sizes)
    return Labelled(value, tuple(axes)) if names else value


def by_class(block: Block, **parameters: Array) -> dict[str, Labelled]:
    """Return parameters whose last axis runs over a block's classes, with that axis labelled."""
    axis = Axis(f"{block.classes[0].kind}_class", tuple(table.name for table in block.classes))
    return {name: Labelled(values, (axis,)) for name, values in parameters.items()}


def first_of(many: Draw) -> Draw:
    """Return the first of the draws along a leading axis."""
    return Draw(many.cells[0], many.rewards and map_parameters(lambda part: part[0], many.rewards))
