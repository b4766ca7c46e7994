import sys

from fitwell.core import progress


def test_only_the_outer_of_two_steps_has_a_bar_and_only_in_a_terminal(monkeypatch, capsys):
    def results():
        inner = (sum(progress.with_bar(range(count), count, "inner")) for count in range(1, 4))
        return list(progress.with_bar(inner, 3, "fits"))

    monkeypatch.setattr(progress, "DELAY", 0)
    assert results() == [0, 1, 3]
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert results() == [0, 1, 3]
    shown = capsys.readouterr().err
    assert "0 of 3 fits" in shown
    assert "inner" not in shown
