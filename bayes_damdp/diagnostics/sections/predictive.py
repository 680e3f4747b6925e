"""The section on whether the model fits the log."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayes_damdp.diagnostics import plot, predictive
from bayes_damdp.diagnostics.page import Content
from bayes_damdp.diagnostics.sections.effort import model_draws
from bayes_damdp.diagnostics.words import class_name, plural, some
from bayes_damdp.posterior import Posterior


def predictive_checks(posterior: Posterior) -> Content:
    draws = model_draws(posterior, 400)
    checks = predictive.predictive_checks(posterior, draws=draws)
    listed = predictive.surprises(checks)
    if not listed.sizes["check"]:
        return Content("Nothing was observed, so there is nothing to check.")
    low, high = np.quantile(listed["replicated"].values, [0.05, 0.95], axis=1)
    table = listed.drop_vars("replicated").to_dataframe().set_index(["source", "class", "statistic"])
    table = table.assign(low=low, high=high)[["observed", "low", "high", "p_value"]]
    least = max(0.01, 2 / (draws + 1))
    surprising = table[table["p_value"] <= least]
    failed = surprising["observed"] > (surprising["low"] + surprising["high"]) / 2
    finding = f"None of {plural(len(table), 'check')} finds the data surprising (p ≤ {least:.2g})."
    # A p-value cannot fall below what the draws resolve, so a gross misfit is told by its distance.
    gaps = listed["replicated"].values - listed["replicated"].values.mean(1, keepdims=True)
    far = np.abs(listed["observed"].values - listed["replicated"].values.mean(1)) > 2 * np.abs(gaps).max(1)
    gross = (far & (table["p_value"] <= least)).any()
    if len(failed) and not gross and bdtrc(len(failed) - 1, len(table), least) > 0.05:
        finding = (
            f"The data pass: {len(failed):,} of {plural(len(table), 'check')} had p ≤ {least:.2g}, "
            "which chance can give."
        )
    elif len(failed):
        source, key, statistic = failed.index[0]
        finding = (
            f"The data are surprising in {len(failed):,} of {plural(len(table), 'check')} (p ≤ {least:.2g}, "
            f"where chance gives up to {least * len(table):.1f}), most of all the {statistic} of "
            f"{_names(posterior, [key])}, which is {'higher' if failed.iloc[0] else 'lower'} than the "
            f"{source} expects{_misjudged_noise(posterior, failed)}."
        )
        finding += _remedies(set(failed.index.get_level_values(-1)))
    method = (
        f"Each histogram is a statistic of {draws} replicated logs, and the line is the real log's; the "
        "table's bounds hold 90% of the replicates. Level is a class's mean, noise its spread within rows, "
        "contrast its spread between them, and drift its change between the halves of the log. A surprise "
        "under the prior asks for another prior; one under the posterior, for a weaker prior or another "
        "model."
    )
    if posterior.structure.real:
        method += (
            " A row is a group of observations with similar inputs. Bend is the size of the rows' mean "
            "errors, and fan is how much the errors' spread differs between rows."
        )
    return Content(finding, method, plot.predictive_checks(checks), table)


def _remedies(failed: set[str]) -> str:
    """Say what to do about the statistics that failed."""
    remedies = {
        "drift": " If the system has changed, bd.priors.Drifting follows it.",
        "bend": " The errors depend on the inputs, so the model misses an effect.",
        "fan": " The noise is uneven, so intervals are too narrow where it is largest.",
    }
    return "".join(remedy for statistic, remedy in remedies.items() if statistic in failed)


def _misjudged_noise(posterior: Posterior, higher: pd.Series) -> str:
    """Say what the failed checks of rewards' noise do to the intervals, given where the data were higher."""
    keys: dict[bool, list[str]] = {True: [], False: []}
    for (source, key, statistic), side in zip(higher.index, higher, strict=True):
        table = posterior.structure.classes[key]  # a function's rows vary within, and not only by noise
        if (source, statistic, table.kind) == ("posterior", "noise", "reward") and not table.real:
            keys[side].append(key)
    effects = {True: ("understates", "too narrow"), False: ("overstates", "wider than they need be")}
    return "".join(
        f"; the prior {fault} the noise of {_names(posterior, keys[side])}, "
        f"which makes the intervals there {effect}"
        for side, (fault, effect) in effects.items()
        if keys[side]
    )


def _names(posterior: Posterior, keys: list[str]) -> str:
    return some([class_name(posterior.structure.classes[key]) for key in keys])
