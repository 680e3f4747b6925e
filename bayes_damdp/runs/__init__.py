"""Regret experiments and their results."""

from bayes_damdp.runs.experiment import run
from bayes_damdp.runs.experiment_file import run_experiment
from bayes_damdp.runs.result import (
    cell_of,
    cells_of,
    load_result,
    log_of,
    posterior_of,
    save_result,
    structure_of,
    truth_of,
)

__all__ = [
    "cell_of",
    "cells_of",
    "load_result",
    "log_of",
    "posterior_of",
    "run",
    "run_experiment",
    "save_result",
    "structure_of",
    "truth_of",
]
