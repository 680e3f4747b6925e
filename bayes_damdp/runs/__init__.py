"""Regret experiments and their results."""

from bayes_damdp.runs.experiment import run
from bayes_damdp.runs.result import load_result, posterior_of, save_result, structure_of

__all__ = ["load_result", "posterior_of", "run", "save_result", "structure_of"]
