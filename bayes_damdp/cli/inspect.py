"""``bayes-damdp inspect``."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_damdp.cli import output

if TYPE_CHECKING:
    from xarray import DataTree

    from bayes_damdp.model import Layout, Network

type Facts = dict[str, Any]

SAMPLED = 6


def inspect(
    file: Annotated[
        Path, typer.Argument(help="A result, posterior, learner, problem file, table or report.")
    ],
    instance: output.InstanceArgument = None,
    as_json: output.JsonOption = False,
) -> None:
    """Say what a file holds."""
    from bayes_damdp.files.folders import RECORD

    readers: dict[str, Callable[[Path], Facts]] = {
        **dict.fromkeys(
            [".yaml", ".yml", ".json", ".graphml", ".xml", ".rddl"], partial(_problem, instance=instance)
        ),
        **dict.fromkeys([".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq"], _table),
        **dict.fromkeys([".html", ".png"], _viewable),
    }
    in_checkpoints = file.parent.name == "checkpoints" and file.with_name("settings.json").is_file()
    reader = _checkpoint if in_checkpoints else readers.get(file.suffix.lower(), _stored)
    output.show({"file": file} | (_record if file.name == RECORD else reader)(file), as_json)


def _record(path: Path) -> Facts:
    import pandas as pd

    from bayes_damdp.files.folders import read_record

    facts = _viewable(path) | {"content": "record", "note": "it lists what commands wrote in its folder"}
    rows = [(name, entry.command, entry.source) for name, entry in read_record(path.parent).items()]
    return facts | {"files": pd.DataFrame(rows, columns=["file", "command", "source"])}


def _stored(path: Path) -> Facts:
    from bayes_damdp.files import netcdf

    tree = netcdf.load(path)
    with netcdf.decoding(path):
        facts = {name: tree.attrs[name] for name in netcdf.header("")}
        readers = {"result": _result, "posterior": _posterior, "learner": _learner, "wind posterior": _site}
        return facts | readers.get(facts["content"], lambda tree: {"groups": list(tree.groups)})(tree)


def _result(tree: "DataTree") -> Facts:
    import bayes_damdp as bd

    facts = {"sizes": dict(tree.sizes), "regret_kind": tree.attrs["regret_kind"]}
    if approximations := json.loads(tree.attrs.get("approximations", "{}")):
        facts["approximations"] = approximations
    return facts | {"summary": bd.summary(tree).reset_index()}


def _posterior(tree: "DataTree") -> Facts:
    """Describe a posterior without its priors, which may be code that the file does not hold."""
    import numpy as np

    from bayes_damdp.posterior import storage

    stored = storage.read(tree.to_dataset())
    counts, facts = stored.statistics.count, _structure(stored.structure, stored.layout)
    facts["classes"]["observations"] = np.add.reduceat(counts, stored.layout.edges[:-1])
    logs = {"log": asdict(stored.history.counts)} if stored.history.counts else {}
    return {"observations": counts.sum()} | logs | facts


def _site(tree: "DataTree") -> Facts:
    from bayes_damdp.wind import Farm

    facts = {"farm": repr(Farm.from_json(tree.attrs["farm"])), "observations": tree["count"].item()}
    return facts | {"direction_sd": float(tree.attrs["direction_sd"])}


def _learner(tree: "DataTree") -> Facts:
    from bayes_damdp.agents.saved import StoredLearner

    stored = StoredLearner(tree)
    return stored.facts() | _structure(stored.structure)


def _problem(path: Path, instance: Path | None) -> Facts:
    from bayes_damdp.problems import load

    file = load(path, instance)
    facts = {"content": "problem", "title": file.title, "true_tables": file.problem is not None}
    return facts | _structure(file.structure)


def _structure(structure: "Network", layout: "Layout | None" = None) -> Facts:
    import pandas as pd

    rows = [
        (
            one.name,
            one.kind,
            next(iter(one.members), None),
            len(one.members),
            ", ".join(one.dimensions),
            one.shape,
            key,
        )
        for key, one in (layout or structure.layout).classes.items()
    ]
    classes = pd.DataFrame(rows, columns=["class", "kind", "first", "members", "axes", "shape", "signature"])
    return {"structure": repr(structure), "classes": classes}


def _table(path: Path) -> Facts:
    import pandas as pd

    from bayes_damdp.files.tables import read_table

    table = read_table(path)
    labelled = {name: table.labels(name) for name in table.frame}
    rows = pd.DataFrame({name: texts[codes] for name, (codes, texts) in labelled.items()})
    distinct = [(name, len(texts), texts[:SAMPLED].tolist()) for name, (_, texts) in labelled.items()]
    columns = pd.DataFrame(distinct, columns=["column", "distinct", "first values"])
    return {"content": "table", "length": len(table), "columns": columns, "rows": rows}


def _viewable(path: Path) -> Facts:
    from bayes_damdp.files.tables.limits import MAX_BYTES
    from bayes_damdp.files.text import existing

    content = "figure" if path.suffix.lower() == ".png" else "page"
    return {
        "content": content,
        "bytes": existing(path, MAX_BYTES).stat().st_size,
        "note": "open it in a browser",
    }


def _checkpoint(path: Path) -> Facts:
    from bayes_damdp.files.documents import read_document

    settings = read_document(path.with_name("settings.json")).value
    return _viewable(path) | {"content": "checkpoint", "note": "run resumes from it", "settings": settings}
