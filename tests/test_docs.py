"""The manual's examples run, its links lead somewhere, and it names what the package has."""

import json
import re
import shlex
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from queue import Queue
from unittest.mock import patch

import pytest
import uvicorn
from distributed import LocalCluster

import fitwell as fw
from fitwell.cli import app

ROOT = Path(__file__).parents[1]
FRONT_PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
PAGES = {str(path.relative_to(ROOT)): path for path in [*FRONT_PAGES, *sorted((ROOT / "docs").rglob("*.md"))]}
STUDY = shlex.split("fitwell study policies.csv --target claims --exposure years --out motor")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(page):
    """The words of each call of Fitwell or its service. A line that is indented goes on from the one before."""
    lines = re.sub(r"\\?\n +", " ", "".join(blocks(page, "sh", ""))).splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("fitwell ", "curl "))]


def run(*arguments):
    assert not app(arguments, standalone_mode=False)


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert names["fw"] is fw


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """The folder that the manual's commands assume."""
    with chdir(tmp_path_factory.mktemp("examples")):
        exec(blocks("docs/commands.md", "python")[0], {})
        run(*STUDY[1:], "--effort", "quick")
        return Path.cwd()


@pytest.fixture
def scheduler():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health page would take a fixed port
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster.scheduler_address


@contextmanager
def service(arguments):
    """`fitwell serve` on a free port of loopback, whatever address the page gives. It yields a connection."""
    started, usual = Queue(), uvicorn.Server.run

    def announced(server, sockets):
        started.put((server, sockets[0].getsockname()[1]))
        usual(server, sockets)

    with patch.object(uvicorn.Server, "run", announced), ThreadPoolExecutor(1) as thread:
        serving = thread.submit(run, *arguments, "--host", "127.0.0.1", "--port", "0")
        server, port = started.get(timeout=60)
        try:
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET", "/health")
                assert connection.getresponse().read() == b'{"status":"ok"}'
                yield connection
        finally:
            server.should_exit = True
        serving.result()


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_run(page, example_files, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "files"))
    with ExitStack() as services:
        for words in commands(page):
            match words:
                case _ if words == STUDY:  # which made the example files
                    assert Path("motor/report.html").exists()
                case ["fitwell", "study", *_] if "--scheduler" not in words:
                    run(*words[1:], "--effort", "quick")
                case ["fitwell", "serve", *_]:
                    services.close()
                    connection = services.enter_context(service(words[1:]))
                case ["fitwell", "review", *_]:
                    with patch.object(uvicorn.Server, "run"):  # the tests of the workbench go on from here
                        run(*words[1:], "--no-browser")
                case ["fitwell", *arguments, "--scheduler", _]:
                    local = [argument.removeprefix("/data/") for argument in arguments]
                    run(*local, "--scheduler", request.getfixturevalue("scheduler"))
                case ["curl", url, "-H", header, "-d", body]:
                    connection.request("POST", url.partition(":8000")[2], body, dict([header.split(": ")]))
                    assert json.load(connection.getresponse())["prediction"] > 0
                case _:
                    assert not any("://" in word for word in words), "Only the test's own servers may be called."
                    run(*words[1:])


@pytest.mark.parametrize("page", PAGES)
def test_settings_parse_and_links_resolve(page):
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
