"""The scoring service: a model behind HTTP, with a page that explains a case."""

from importlib.util import find_spec

from fitwell.core.errors import FitwellError

if not (find_spec("fastapi") and find_spec("uvicorn")):
    raise FitwellError("The service needs FastAPI and uvicorn. Install them with: pip install 'fitwell[serve]'")
