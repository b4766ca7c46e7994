"""Types rows into workbooks in LibreOffice. Run by the system's Python, which has LibreOffice's bindings.

Each line of input is JSON: a workbook's path, a list of edits (each a list of sheet, cell and content) and the cells of
the calculator to read after each. Each line of output holds what was read.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import uno
from com.sun.star.beans import PropertyValue
from com.sun.star.connection import NoConnectException


def connected(address):
    context = uno.getComponentContext()
    resolver = context.ServiceManager.createInstanceWithContext("com.sun.star.bridge.UnoUrlResolver", context)
    for _ in range(600):
        try:
            remote = resolver.resolve(f"uno:{address}StarOffice.ComponentContext")
            return remote.ServiceManager.createInstanceWithContext("com.sun.star.frame.Desktop", remote)
        except NoConnectException:
            time.sleep(0.1)
    raise TimeoutError("LibreOffice did not start")


def results(desktop, path, edits, wanted):
    book = desktop.loadComponentFromURL(Path(path).as_uri(), "_blank", 0, (PropertyValue("Hidden", 0, True, 0),))
    book.lockControllers()
    book.calculateAll()
    sheets = {name: book.Sheets.getByName(name) for name in book.Sheets.ElementNames}
    shown = sheets["Calculator"].getCellRangeByName(wanted)
    for edit in edits:
        for sheet, place, content in edit:
            cell = sheets[sheet].getCellRangeByName(place)
            if isinstance(content, str):
                cell.setString(content)
            elif content is None:
                cell.setFormula("")
            else:
                cell.setValue(content)
        yield shown.getDataArray()
    book.close(True)


if __name__ == "__main__":
    profile = Path(sys.argv[1])
    address = f"pipe,name={profile.name};urp;"
    command = [
        "soffice",
        "--headless",
        "--norestore",
        f"-env:UserInstallation={profile.as_uri()}",
        f"--accept={address}",
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL):
        desktop = connected(address)
        try:
            for line in sys.stdin:
                print(json.dumps(list(results(desktop, *json.loads(line)))), flush=True)
        finally:
            desktop.terminate()
