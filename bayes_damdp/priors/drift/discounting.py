"""Observations that count for less, in a NumPyro model."""

from numpyro.primitives import Message, Messenger

from bayes_damdp.priors.numerics import Array


class Discounting(Messenger):
    """Weighs each observation's log likelihood, and leaves the model's priors as they are."""

    def __init__(self, weights: Array) -> None:
        self.weights = weights
        super().__init__()

    def process_message(self, msg: Message) -> None:
        if msg.get("name") == "observed":
            msg["scale"] = self.weights
