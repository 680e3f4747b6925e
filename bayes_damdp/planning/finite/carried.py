"""A policy that was made for one graph, read on another with the same nodes."""

import numpy as np

from bayes_damdp.model.graph.wiring import Wiring
from bayes_damdp.model.stages import Scope
from bayes_damdp.planning.finite.policy import Rules


def carried(rules: Rules, at: int, wiring: Wiring) -> tuple[Scope, np.ndarray]:
    """Return the variables of ``wiring`` that a node's rule reads, and its entry at each of their values.

    A signal that the other graph sends is worked out from its node's state and action.
    """
    theirs, reads = rules.structure.wiring, list[tuple[Scope, np.ndarray]]()
    for variable in rules.scopes[at]:
        owner = theirs.owners[variable]
        state, action = wiring.state[owner], wiring.decisions[owner].action
        plain = {theirs.state[owner]: state, theirs.decisions[owner].action: action}
        if variable in plain:
            reads.append(((plain[variable],), np.arange(theirs.sizes[variable])))
        else:
            reads.append(((state, action), theirs.values(variable).reshape(wiring.nodes[owner].legal.shape)))
    scope = tuple(sorted({variable for read, _ in reads for variable in read}))
    grid = dict(
        zip(scope, np.indices([wiring.sizes[variable] for variable in scope], sparse=True), strict=True)
    )
    entries = np.zeros((), np.int32)
    for variable, (read, values) in zip(rules.scopes[at], reads, strict=True):
        entries = entries * theirs.sizes[variable] + values[*(grid[one] for one in read)]
    return scope, entries.astype(np.int32)
