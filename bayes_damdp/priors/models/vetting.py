"""What in a user's NumPyro function could not be obeyed."""

import numpyro.distributions as dist
from numpyro.primitives import Message, Messenger

from bayes_damdp.errors import InputError


class Vetting(Messenger):
    """Refuses any statement that the draws of the prior, the fit and the tables would not all follow."""

    def process_message(self, msg: Message) -> None:
        if fault := _fault(msg):
            site = f"site {msg['name']!r} of " if "name" in msg else ""
            raise InputError(f"{site}the NumPyro model {fault}")


def _fault(msg: Message) -> str | None:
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
    if msg["type"] != "sample" or msg["is_observed"]:
        return None
    inner = msg["fn"]
    while isinstance(inner, dist.ExpandedDistribution | dist.Independent):
        inner = inner.base_dist
    if msg["scale"] is not None or isinstance(inner, dist.MaskedDistribution | dist.ImproperUniform):
        return "is scaled, masked or improper, so it cannot be drawn from: give it a proper distribution"
    if inner.support.is_discrete and not msg["fn"].has_enumerate_support:
        return "is discrete, but Gibbs steps cannot list its values: use a Categorical, without to_event"
    return None
