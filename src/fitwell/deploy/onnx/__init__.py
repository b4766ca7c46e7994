"""A model as an ONNX graph, in double precision."""

from fitwell.core.errors import FitwellError

try:
    import onnx  # noqa: F401
except ImportError:
    raise FitwellError("Writing ONNX needs onnx. Install it with: pip install 'fitwell[onnx]'") from None
