"""The manual's examples run, its links lead somewhere, and it names what the package has."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

import fitwell as fw
from fitwell.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert names["fw"] is fw


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_links_resolve(page):
    program = typer.main.get_command(app)
    for line in "".join(blocks(page, "sh", "bash", "console", "")).replace("\\\n", " ").splitlines():
        if line.startswith("fitwell "):
            name, *arguments = shlex.split(re.split(r" (?:\|\||&&|>|&$)", line)[0], comments=True)[1:]
            assert program.commands[name].make_context(name, arguments).params
    for block in blocks(page, "toml"):
        assert tomllib.loads(block)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_public_name_and_finding_code_is_listed():
    reference, index = (PAGES[f"docs/{name}.md"].read_text(encoding="utf-8") for name in ("python", "findings"))
    assert [name for name in fw.__all__ if not re.search(rf"`(fw\.)?{name}`", reference)] == []
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert {code for code in re.findall(r'Finding\(\s*"([a-z-]+)"', source) if f"`{code}`" not in index} == set()
