"""Declared priors as plain values, for files."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import ByClass, TableClass
from bayes_damdp.priors.drift.drifting import Drifting
from bayes_damdp.priors.pooled import PooledRewards, PooledRows
from bayes_damdp.priors.protocol import Declaration
from bayes_damdp.priors.regressions.regression import Regression
from bayes_damdp.priors.smooth.smooth import Smooth
from bayes_damdp.priors.tables.categorical import Categorical
from bayes_damdp.priors.tables.centred import Centred
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.hierarchical import Hierarchical
from bayes_damdp.priors.tables.known import Known
from bayes_damdp.priors.tables.normal import Normal, NormalInverseGamma

BUILT_IN: dict[str, Callable[..., Declaration]] = {
    prior.__name__: prior
    for prior in (
        Categorical,
        Centred,
        Dirichlet,
        Drifting,
        Hierarchical,
        Known,
        Normal,
        NormalInverseGamma,
        PooledRewards,
        PooledRows,
        Regression,
        Smooth,
    )
}
BEFORE_FORMAT_4: dict[str, dict[str, Any]] = {
    "PooledRows": {"exceptions": False},
    "PooledRewards": {"exceptions": False},
    "Drifting": {"steady_noise": False},
}
"""The settings that earlier files meant, without saying so."""


def is_code(prior: Declaration, classes: Sequence[TableClass]) -> bool:
    """Return whether no plain values can stand for a prior on some classes."""
    if BUILT_IN.get(type(prior).__name__) is not type(prior):
        return True
    if isinstance(prior, Drifting) and prior.base is not None:
        return is_code(prior.base, classes)
    return isinstance(prior, Regression) and prior.on_real_inputs(classes)


def prior_to_json(prior: Declaration, classes: Sequence[TableClass] = ()) -> dict[str, Any]:
    """Return a prior with its functions worked out on ``classes``; of one that is code, its name."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return {key: plain(entry) for key, entry in ByClass.portable(value).items()}
        return np.asarray(value).tolist()

    name = type(prior).__name__
    if is_code(prior, classes):
        return {"custom": name}
    if isinstance(prior, Regression):
        prior = prior.plain(classes)
    elif isinstance(prior, Centred):
        prior = prior._replace(table=prior.tables)
    fields = cast(NamedTuple, prior)._asdict()
    base = fields.pop("base", None)
    stated = {"type": name} | {field: plain(value) for field, value in fields.items()}
    return stated if base is None else stated | {"base": prior_to_json(base)}


def prior_to_text(prior: Declaration, classes: Sequence[TableClass] = ()) -> str:
    """Return `prior_to_json` as text."""
    return json.dumps(prior_to_json(prior, classes))


def prior_from_json(stored: Mapping[str, Any]) -> Declaration:
    """Undo `prior_to_json`."""
    if "custom" in stored:
        raise InputError(
            f"the prior {stored['custom']} is code, which is never stored: pass it again as priors="
        )
    fields = BEFORE_FORMAT_4.get(stored["type"], {}) | {
        name: value for name, value in stored.items() if name != "type"
    }
    return BUILT_IN[stored["type"]](
        **fields | ({"base": prior_from_json(fields["base"])} if "base" in fields else {})
    )
