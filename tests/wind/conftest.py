from pathlib import Path

import pytest

from bayes_damdp import wind

CASES = Path(__file__).parents[1] / "cases/wind"


@pytest.fixture(scope="session")
def cases():
    return CASES


@pytest.fixture(scope="session")
def row3():
    return wind.load_farm(CASES / "layout_row3.csv")
