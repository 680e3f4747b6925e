"""Observations with similar inputs, which stand in for a table's rows where no two inputs are the same."""

import math
from itertools import cycle, islice

import numpy as np
import pandas as pd

from bayes_damdp.model import TableClass
from bayes_damdp.model.functions.inputs import Inputs
from bayes_damdp.posterior.pointwise import ClassObservations

MOST_OBSERVATIONS = 5000
SMALLEST = 8


def has_numbers(table: TableClass) -> bool:
    """Return whether a class's child is a number: a reward or a real state."""
    return table.kind == "reward" or table.axes[-1].real


def thinned(seen: ClassObservations) -> ClassObservations:
    """Return at most `MOST_OBSERVATIONS`, in order, and no real state that came without its number."""
    known = np.flatnonzero(~(np.isnan(seen.value) & has_numbers(seen.table)))
    return seen.among(np.sort(np.random.default_rng(0).permutation(known)[:MOST_OBSERVATIONS]))


def strata(table: TableClass, at: Inputs) -> np.ndarray:
    """Return the group, counted from 0, of each of some observations at these inputs.

    Labels divide them first. Then each group is halved along one real input after another, as in a k-d tree,
    until it holds about the square root of their number.
    """
    inputs, axes = pd.DataFrame(dict(at)), (*table.parent_axes, *table.context)
    group = np.zeros(count := len(inputs), int)
    if labelled := [axis.name for axis in axes if not axis.real]:
        group = inputs.groupby(labelled).ngroup().to_numpy()
    least, real = max(SMALLEST, math.isqrt(count) // 2), [axis.name for axis in axes if axis.real]
    for name in islice(cycle(real), count.bit_length()):
        own = inputs[name].groupby(group)
        upper = (inputs[name] > own.transform("median")) & (own.transform("size") >= 2 * least)
        group = np.unique(2 * group + upper.to_numpy(), return_inverse=True)[1]
    return group
