import sys

from fitwell.core.deferred import deferred


def test_a_deferred_module_runs_when_it_is_first_used_and_no_other_is_put_off(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("put_off", "at_once"):
        (tmp_path / f"{name}.py").write_text(f"print('{name}')\nANSWER = 42")
    finders = list(sys.meta_path)
    with deferred(["put_off", "not_installed"]):
        import at_once
        import put_off
    assert sys.meta_path == finders
    assert capsys.readouterr().out == "at_once\n"
    assert put_off.ANSWER == at_once.ANSWER == 42
    assert capsys.readouterr().out == "put_off\n"
