import json
from pathlib import Path

import polars as pl
import pytest


@pytest.fixture(scope="session")
def data():
    """Simulated by reference.R."""
    return pl.read_csv(Path(__file__).parent / "rows.csv")


@pytest.fixture(scope="session")
def reference():
    return json.loads((Path(__file__).parent / "reference.json").read_text())
