import json
from pathlib import Path

import polars as pl
import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def data():
    return pl.read_csv(HERE / "rows.csv")


@pytest.fixture(scope="session")
def r():
    """R's answers for `data`, from reference.R."""
    return json.loads((HERE / "reference.json").read_text())
