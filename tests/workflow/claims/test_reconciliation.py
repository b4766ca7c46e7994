"""Counts, amounts and a file of losses, against tables small enough to add up by hand."""

import numpy as np
import polars as pl
import pytest

from fitwell import FitwellError
from fitwell.table.reading.scan import open_table
from fitwell.table.source import collect
from fitwell.workflow.claims.reconciliation import reconcile

POLICIES = {"id": [1, 2, 3, 4, 5, 6, 7], "n": [0, 1, 2, 1, 0, 2, 1]}
LOSSES = {
    "id": [2, 3, 3, 3, 5, 6, 6, 7, 7, 9, None, 4],
    "cost": [100, 300, 100, -200, 50, 80, 0, 40, -60, 999, 1, None],
}


def reconciled(policies, losses=None, key=("id",), **more):
    losses = losses if losses is None or not isinstance(losses, dict) else pl.DataFrame(losses)
    table = open_table(pl.DataFrame(policies) if isinstance(policies, dict) else policies)
    return reconcile(table, "cost", "n", losses, key if losses is not None else (), **more)


def columns(result):
    frame = collect(result.table.rows(["n", "cost"]))
    return frame["n"].to_list(), frame["cost"].fill_nan(None).to_list()


def counts(result):
    return {finding.code: finding.evidence.get("rows") for finding in result.findings}


def test_every_fault_of_a_losses_file_is_counted_and_the_lines_add_up():
    result = reconciled(POLICIES, LOSSES)
    assert columns(result) == ([0, 1, 2, 0, 1, 1, 0], [0, 100, 200, 0, 50, 80, 0])
    assert counts(result) == {
        "claims-without-policy": 2,
        "amounts-missing": 1,
        "amounts-zero": 1,
        "amounts-negative": 2,
        "counts-without-amount": 2,
        "amounts-without-count": 1,
        "counts-differ": 1,
    }
    figures = result.figures(result.table.rows(["n", "cost"]))
    for *lines, total in (figures.losses, figures.policies):
        assert (total.claims, total.amount) == (5, 430)
        assert (sum(line.claims for line in lines), sum(line.amount for line in lines)) == (5, 430)


def test_clean_files_raise_nothing():
    assert not reconciled({"id": [1, 2], "n": [2, 0]}, {"id": [1, 1], "cost": [5, 7]}).findings
    assert not reconciled({"n": [2, 0, 0], "cost": [12, 0, None]}).findings


def test_one_table_keeps_only_claims_that_cost_something():
    result = reconciled({"n": [2, 1, 1, 0, None, 0, None], "cost": [30, -5, None, 8, 9, None, None]})
    assert columns(result) == ([2, 0, 0, 1, 1, 0, 0], [30, 0, 0, 8, 9, 0, None])
    assert counts(result) == {"amounts-negative": 1, "counts-without-amount": 1, "amounts-without-count": 2}


def test_blanks_that_a_join_left_are_policies_without_claims():
    assert columns(reconciled({"n": [2, None], "cost": [30, None]})) == ([2, 0], [30, 0])


def test_rows_with_one_key_share_its_claims_by_their_counts():
    policies = {"id": [1, 1, 1, 2], "year": [1, 2, 3, 1], "n": [2, 0, 1, 0]}
    losses = {"id": [1, 1, 1], "year": [1, 1, 3], "cost": [10, 20, 60]}
    shared = reconciled(policies, losses)
    assert np.array(columns(shared)) == pytest.approx(np.array([[2, 0, 1, 0], [60, 0, 30, 0]]))
    assert counts(shared) == {"repeated-keys": 2}
    exact = reconciled(policies, losses, key=["id,year"])
    assert columns(exact) == ([2, 0, 1, 0], [30, 0, 60, 0])
    assert not exact.findings


def test_a_file_with_one_row_for_each_policy_holds_totals():
    result = reconciled({"id": [1, 2], "n": [3, 1]}, {"id": [1, 2], "cost": [90, 10]})
    assert columns(result) == ([3, 1], [90, 10])
    assert not result.findings


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(["007", "A1"], [7]), ([7, 8], [" 007"]), ([7.0, 8.0], [7]), ([2**60 + 1, 2**60], [str(2**60 + 1)])],
)
def test_keys_match_however_they_were_saved(ours, theirs, tmp_path):
    pl.DataFrame({"ID": theirs, "Cost": [5]}).write_csv(path := tmp_path / "losses.csv")
    result = reconciled({"id": ours, "n": [1, 0]}, path)
    assert collect(result.table.rows([result.target]))[result.target].to_list() == [5, 0]


def test_each_claim_is_capped_by_itself_where_the_file_gives_it():
    rows = {"id": [1, 2], "n": [2, 0]}
    singly = reconciled(rows, {"id": [1, 1], "cost": [10, 990]})
    together = reconciled(rows | {"cost": [1000, 0]})
    for result, total in [(singly, 110), (together, 200)]:
        assert collect(result.capped(result.table.rows(["n", "cost"]), 100))["cost"].to_list() == [total, 0]


@pytest.mark.parametrize(
    ("policies", "losses", "said"),
    [
        (POLICIES, {"id": [88], "cost": [1]}, "None of the 1 claim"),
        (POLICIES, {"id": [1], "paid": [1]}, "In the losses file: The table has no column `cost`"),
        (POLICIES, {"id": [1], "cost": ["much"]}, "must be numbers"),
        ({"n": [1, -1], "cost": [1, 1]}, None, r"negative or infinite in 1 row \(row 2\)"),
    ],
)
def test_what_cannot_be_reconciled_is_refused(policies, losses, said):
    with pytest.raises(FitwellError, match=said):
        reconciled(policies, losses)
