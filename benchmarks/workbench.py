"""The time from an edit in the workbench to the redrawn page, in headless Chromium.

python benchmarks/workbench.py [FOLDER]    FOLDER keeps the studies for another run
"""

import shutil
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from race import one_thread, report

GOALS = {100_000: 1.0, 1_000_000: 10.0}  # seconds, by the rows of the table
REPEATS = 3


def set_value(page, repeat):
    page.get_by_role("textbox", name="Relativity of").first.fill(f"1.{5 + repeat}")


def set_edges(page, repeat):
    page.locator(".tools input").fill(f"25, {30 + repeat}, 50, 70")


def measured(page, clocks):
    """From Enter until the chart is drawn: the CPU seconds of the server and of the page, and those on the clock."""
    start = clocks()
    page.keyboard.press("Enter")
    page.wait_for_selector("#screen[aria-busy=false] .plot svg")
    spent = [end - begin for begin, end in zip(start, clocks(), strict=True)]
    page.wait_for_selector("[aria-busy=true]", state="detached")  # the list of factors, which follows
    return spent


def time_edits(browser, url, rows):
    page = browser.new_page()
    page.set_default_timeout(600_000)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def clocks():
        metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
        # This thread only drives the browser.
        return time.process_time() - time.thread_time(), metrics["TaskDuration"], time.perf_counter()

    page.goto(f"{url}#factors?name=age")
    page.wait_for_selector(".list .meter")
    for name, edit in (("new edges", set_edges), ("a typed value", set_value)):
        times = []
        for repeat in range(REPEATS):
            edit(page, repeat)
            times.append(measured(page, clocks))
        ours, drawing, clock = map(statistics.median, zip(*times, strict=True))
        figure = f"{ours:.2f} s of the server's CPU and {drawing:.2f} s of the page's; {clock:.2f} s on the clock"
        report(f"{rows:,} rows, {name}", figure, ours + drawing <= GOALS[rows])
    page.close()


def main(place):
    import fitwell as fw
    from fitwell.api.demo import portfolio
    from fitwell.api.review import Reviewed
    from fitwell.deploy.service.server import address, listen, server
    from fitwell.workbench.app import Access, application
    from fitwell.workbench.session import Session

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for rows in GOALS:
            data = place / f"{rows}.parquet"
            folder = place / str(rows)
            if not (folder / "study.json").exists():
                portfolio(rows).write_parquet(data)
                fw.study(data, "claims", exposure="years", effort="quick", out=folder)
            (folder / "draft.toml").unlink(missing_ok=True)
            access = Access()
            running = server(application(Session(Reviewed(folder, str(data))), access))
            with listen("127.0.0.1", 0) as listener:
                thread = threading.Thread(target=running.run, args=([listener],))
                thread.start()
                try:
                    time_edits(browser, f"{address(listener)}/{access.token}/", rows)
                finally:
                    running.should_exit = True
                    thread.join()


if __name__ == "__main__":
    one_thread()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
