"""What in a user's NumPyro function could not be obeyed."""

import inspect
from typing import Any

import numpyro.distributions as dist
from numpyro.primitives import Messenger

from bayes_damdp.errors import InputError


class Vetting(Messenger):
    """Refuses any statement that the draws of the prior, the fit and the tables would not all follow."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if fault := _fault(msg):
            site = f"site {msg['name']!r} of " if "name" in msg else ""
            raise InputError(f"{site}the NumPyro prior {fault}")


def _fault(msg: dict[str, Any]) -> str | None:
    if msg.get("name") == "observed":
        return "has the name of the likelihood that is added: rename it"
    if msg["type"] in ("param", "mutable"):
        return (
            f"is a numpyro.{msg['type']}, which has no posterior: give it a prior with numpyro.sample, "
            "or write its value as a number"
        )
    if msg["type"] == "plate" and msg["args"][1] not in (None, msg["args"][0]):
        return "subsamples, but every table is needed whole: leave out subsample_size"
    if msg["type"] == "prng_key":
        return "takes a key from numpyro.prng_key: draw its random numbers with numpyro.sample"
    if msg["type"] != "sample":
        return None
    if msg["is_observed"] or msg["fn"].support.is_discrete:
        return (
            "is observed or discrete. It may only sample continuous parameters: the likelihood comes from "
            "the tables that it returns"
        )
    inner, weighted = msg["fn"], msg["scale"] is not None
    while not isinstance(inner, dist.MaskedDistribution) and hasattr(inner, "base_dist"):
        inner = inner.base_dist
    if weighted or isinstance(inner, dist.MaskedDistribution | dist.ImproperUniform):
        return "is scaled, masked or improper, so it cannot be drawn from: give it a proper distribution"
    return None


def check_distribution(rewards: Any, key: str) -> None:
    """Refuse a distribution of rewards that would not be the same when rebuilt from its parameters."""
    family = type(rewards.base_dist if isinstance(rewards, dist.ExpandedDistribution) else rewards)
    arguments = inspect.signature(family.__init__).parameters.keys() - {"self", "validate_args", "is_sparse"}
    if rewards.event_shape or arguments != set(getattr(family, "arg_constraints", ())):
        raise InputError(
            f"the NumPyro prior's {family.__name__} for class {key!r} must be a distribution of one reward "
            "whose arguments are all arrays: not one that is truncated, transformed, mixed, masked or made "
            "with to_event"
        )
