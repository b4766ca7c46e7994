import json

import pytest
from tree_tables import simulated

import fitwell as fw
from fitwell.fitted.store import load_model


@pytest.mark.parametrize(
    ("array", "value"),
    [("child", 0), ("child", 10**6), ("feature", 9), ("roots", -1), ("outputs", 1), ("first_level", 2**63 - 1)],
)
def test_a_file_with_a_bad_index_is_refused(array, value, tmp_path):
    path = tmp_path / "tree.json"
    fw.Tree("y ~ g + x", cp=0.01, folds=0).fit(simulated(200, "gaussian")).save(path)
    stored = json.loads(path.read_text())
    stored["model"]["predictor"]["nodes"][array]["values"][0] = value
    path.write_text(json.dumps(stored))
    with pytest.raises(fw.FitwellError, match="damaged"):
        load_model(path)
