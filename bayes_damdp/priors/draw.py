"""What a prior's draw holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, ExpandedDistribution

from bayes_damdp.model.layout import Axis
from bayes_damdp.priors.block import Block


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
    """

    cells: Any
    rewards: Any = None
    parameters: Any = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Labelled:
    """An array whose last axes have names and labels."""

    values: Any
    axes: tuple[Axis, ...] = field(metadata={"static": True})


def as_draw(drawn: Any) -> Draw:
    """Return what a prior's ``sample`` gave as a `Draw`: it may be just cells, or a distribution."""
    if isinstance(drawn, Draw):
        return drawn
    return (
        Draw(drawn.mean, broadcast(drawn, drawn.batch_shape))
        if isinstance(drawn, Distribution)
        else Draw(drawn)
    )


def broadcast(distribution: Any, shape: tuple[int, ...]) -> Any:
    """Return a distribution whose every parameter is led by ``shape``, so that it can be indexed."""
    if isinstance(distribution, ExpandedDistribution):
        distribution = distribution.base_dist
    parameters = {}
    for name, constraint in distribution.arg_constraints.items():
        value = jnp.asarray(getattr(distribution, name))
        event = value.shape[value.ndim - (constraint.event_dim or 0) :]
        parameters[name] = jnp.broadcast_to(value, (*shape, *event))
    return type(distribution)(**parameters, validate_args=False)


def map_parameters(function: Callable[[Any], Any], distribution: Any) -> Any:
    """Return a distribution of the same type, with ``function`` applied to each parameter."""
    parameters = {name: function(getattr(distribution, name)) for name in distribution.arg_constraints}
    return type(distribution)(**parameters, validate_args=False)


def reward_distributions(block: Block, draw: Draw) -> dict[str, Any]:
    """Return each class's drawn distribution of rewards, with the draw's leading axes and the table's."""
    if draw.rewards is None or isinstance(draw.rewards, Mapping):
        return {key: map_parameters(lambda same: same, one) for key, one in (draw.rewards or {}).items()}
    names, kind = draw.rewards.arg_constraints, type(draw.rewards)
    tables = {name: block.split(getattr(draw.rewards, name), draw.cells.ndim - 1) for name in names}
    return {
        table.key: kind(**{name: tables[name][table.key] for name in names}, validate_args=False)
        for table in block.classes
    }


def by_class(block: Block, **parameters: Any) -> dict[str, Labelled]:
    """Return parameters whose last axis runs over a block's classes, with that axis labelled."""
    axis = Axis(f"{block.classes[0].kind}_class", tuple(table.key for table in block.classes))
    return {name: Labelled(values, (axis,)) for name, values in parameters.items()}


def first_of(many: Draw) -> Draw:
    """Return the first of the draws along a leading axis."""
    return Draw(many.cells[0], many.rewards and map_parameters(lambda part: part[0], many.rewards))
