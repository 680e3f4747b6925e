"""What the docstrings' examples may take for granted, as docs/reference.md says."""

import contextlib
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd


@pytest.fixture(autouse=True)
def example_surroundings(request):
    """Give each example the usual imports, and a folder of its own with `models` and `experiments` in it."""
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    import matplotlib.pyplot as plt

    request.getfixturevalue("doctest_namespace").update(bd=bd, np=np, nx=nx, pd=pd)
    with contextlib.chdir(request.getfixturevalue("tmp_path")):
        for name in "models", "experiments":
            Path(name).symlink_to(request.config.rootpath / name)
        yield
    plt.close("all")
