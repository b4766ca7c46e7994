"""The pages that MkDocs makes for itself: the files at the project's root, and the reference."""

import inspect
import re
from pathlib import Path

from mkdocs.structure.files import File
from typer import Context
from typer.main import get_command

import fitwell as fw
from fitwell.cli import app

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}


def on_files(files, config):
    pages = {page: _moved((ROOT / name).read_text(encoding="utf-8")) for name, page in ROOT_PAGES.items()}
    pages["reference/python.md"] = _docstrings("Functions and classes", fw)
    pages["reference/charts.md"] = _docstrings("Charts", fw.plot)
    pages["reference/commands.md"] = _help()
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text))
    files.append(File.generated(config, "LICENSE.txt", abs_src_path=str(ROOT / "LICENSE")))
    return files


def on_page_markdown(markdown, **others):
    for name, page in ROOT_PAGES.items():
        markdown = markdown.replace(f"](../{name}", f"]({page}")
    return markdown


def _moved(text):
    """A root file's links, as seen from inside `docs`."""
    targets = ROOT_PAGES | {"LICENSE": "LICENSE.txt"}
    return re.sub(r"\]\((?:docs/)?([^)#]*)", lambda link: f"]({targets.get(link[1], link[1])}", text)


def _docstrings(title, package):
    members = (getattr(package, name) for name in sorted(package.__all__, key=str.lower))
    return "\n\n".join([f"# {title}", *(_entry(member) for member in members if not inspect.ismodule(member))])


def _entry(member):
    """Without the members that a class keeps for Fitwell's own use."""
    hidden = "".join(f', "!^{name}$"' for name in getattr(member, "_internal", ()))
    source = inspect.unwrap(member)  # which has the docstring, if the public function only loads its arguments
    return f'::: {source.__module__}.{source.__name__}\n    options:\n      filters: ["!^_"{hidden}]'


def _help():
    program = get_command(app)
    sections = ["# Flags"]
    for name, command in program.commands.items():
        usage = command.get_help(Context(command, info_name=f"fitwell {name}", terminal_width=110))
        sections.append(f"## {name}\n\n```text\n{usage}\n```")
    return "\n\n".join(sections)
