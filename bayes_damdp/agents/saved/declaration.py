"""An agent as plain values, from which a built-in one is made again and any other is recognised."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import jax
import numpy as np

from bayes_damdp.agents.catalogue import BY_CLASS_NAME
from bayes_damdp.agents.host import beliefs_in, posterior_in
from bayes_damdp.agents.protocol import Agent, BayesianAgent, State
from bayes_damdp.environments.identity import Fingerprinted
from bayes_damdp.errors import InputError
from bayes_damdp.keys import to_numpy
from bayes_damdp.model import Network
from bayes_damdp.model.labels import digest
from bayes_damdp.priors.protocol import learns

type Declaration = dict[str, Any]

OTHER_PRIORS = (
    "it was saved with other priors than this agent's. To change them, load it and start a new Learner from "
    "learner.posterior.with_priors(...)"
)


def declaration_of(agent: Agent, first: State) -> Declaration:
    """Return what is stored of an agent, given its first state."""
    priors = settings = None
    if isinstance(agent, BayesianAgent):
        posterior = posterior_in(agent, first)
        priors = posterior.priors.to_json(posterior.layout.classes.values())
    if is_dataclass(agent) and BY_CLASS_NAME.get(type(agent).__name__) is type(agent):
        given = {field.name: vars(agent)[field.name] for field in fields(agent) if field.name != "priors"}
        settings = {
            k: v.to_json() if isinstance(v, Network) else np.asarray(v).tolist() for k, v in given.items()
        }
    fits = jax.tree.leaves([prior for one in beliefs_in(first) for prior in one.priors if learns(prior)])
    declared = {
        "type": type(agent).__name__,
        "settings": settings,
        "fingerprint": agent.fingerprint if isinstance(agent, Fingerprinted) else None,
        "priors": priors,
        "first_fits": digest(*map(to_numpy, fits)),
    }
    return json.loads(json.dumps(declared))


def check_same(stored: Declaration, given: Declaration) -> None:
    """Refuse an agent that is set up otherwise than the stored one, or has other priors."""
    if not all(_agree(stored.get(name), given[name]) for name in ("fingerprint", "settings")):
        raise InputError(f"it holds a {given['type']} that was set up otherwise than this one")
    if given["priors"] and not _agree(stated := _by_role(stored["priors"]), _by_role(given["priors"])):
        names = (f"{role}: {prior.get('type') or prior['custom']}" for role, prior in stated)
        raise InputError(f"{OTHER_PRIORS} (its own are {', '.join(names):.200})")


def _by_role(priors: Declaration) -> list[list[Any]]:
    roles = [(kind, priors[kind]) for kind in ("transition", "reward")] + sorted(priors["by_class"].items())
    return [[role, priors["priors"][number]] for role, number in roles]


def _agree(stored: object, given: object) -> bool:
    """Compare declarations, but for the settings that were added since one was stored."""
    if isinstance(stored, dict) and isinstance(given, dict):
        return all(name in given and _agree(value, given[name]) for name, value in stored.items())
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(_agree, stored, given))
    return stored == given
