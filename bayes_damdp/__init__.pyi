from . import agents, diagnostics, priors, problems, runs, wind
from .advice import Recommendation, logged_policy, recommend
from .agents import PSGRL, PSRL, Agent, Learner, Optimistic, PosteriorMean, Random
from .agents.factored import DORL, UCRL2, FactoredPSRL, FactoredRmax, FactoredSCAL, FlatPSRL
from .diagnostics import plot, report, summary
from .errors import InputError
from .model import DAMDP, Episode, FactoredMDP, FactoredStructure, Interval, Structure
from .planning import CompiledPlan, Policy, Solution, compiled_plan, evaluate, plan
from .planning.stationary import FactoredPolicy, bias_span, diameter, factored_span
from .posterior import Belief, Posterior, fit, load_posterior
from .priors import Priors
from .runs import load_result, posterior_of, run, save_result

__all__ = [
    "DAMDP",
    "DORL",
    "PSGRL",
    "PSRL",
    "UCRL2",
    "Agent",
    "Belief",
    "CompiledPlan",
    "Episode",
    "FactoredMDP",
    "FactoredPSRL",
    "FactoredPolicy",
    "FactoredRmax",
    "FactoredSCAL",
    "FactoredStructure",
    "FlatPSRL",
    "InputError",
    "Interval",
    "Learner",
    "Optimistic",
    "Policy",
    "Posterior",
    "PosteriorMean",
    "Priors",
    "Random",
    "Recommendation",
    "Solution",
    "Structure",
    "agents",
    "bias_span",
    "compiled_plan",
    "diagnostics",
    "diameter",
    "evaluate",
    "factored_span",
    "fit",
    "load_posterior",
    "load_result",
    "logged_policy",
    "plan",
    "plot",
    "posterior_of",
    "priors",
    "problems",
    "recommend",
    "report",
    "run",
    "runs",
    "save_result",
    "summary",
    "wind",
]
