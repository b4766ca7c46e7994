"""The workbench: a study's readable model in the browser, where it is looked at and changed by hand."""

from importlib.util import find_spec

from fitwell.core.errors import FitwellError

if not all(map(find_spec, ("fastapi", "plotly", "uvicorn"))):
    raise FitwellError(
        "The workbench needs FastAPI, uvicorn and plotly. Install them with: pip install 'fitwell[review]'"
    )
