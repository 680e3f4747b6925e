"""What the priors share that are built on another, their ``base``."""

from bayes_damdp.errors import InputError
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.protocol import Declaration, Prior
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.normal import NormalInverseGamma


def bound_base(
    given: Declaration | None, block: Block, kinds: tuple[type, ...], owner: str, names: str
) -> Prior:
    """Return a base on a block, which must bind to one of some ``kinds``. None means the usual conjugate."""
    first = block.classes[0]
    if given is None:
        given = Dirichlet() if first.kind == "transition" else NormalInverseGamma()
    base = given.bind(block) if isinstance(given, Declaration) and not isinstance(given, type) else None
    if base is None or not isinstance(base, kinds):
        raise InputError(
            f"the base of the {owner} prior for class {first.name!r} must be a {names}, not {given!r}"
        )
    return base
