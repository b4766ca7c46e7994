"""The ONNX file that scores a table."""

import numpy as np
import onnx

from fitwell.core.errors import FitwellError
from fitwell.deploy.onnx.builder import DOUBLE, INTEGER, ML_DOMAIN, STRING, Builder
from fitwell.deploy.onnx.steps import OnnxTranslation
from fitwell.deploy.scoring import class_labels, free_name, titled_outputs
from fitwell.fitted.lowering import lower
from fitwell.fitted.model import Model

OPSETS = {"": 21, ML_DOMAIN: 5}  # the first pair whose trees add up in double precision
IR_VERSION = 10  # which came with those
MAX_BYTES = 2**31 - 1  # the most that Protocol Buffers hold
ROWS = "rows"  # the name of the tensors' one axis, and of the input of a model that reads no column

# How to give each kind of column as a number, for the inputs' descriptions.
_MEANINGS = {
    "date": "Days from 1970-01-01, with the time as a fraction",
    "duration": "Days",
    "time": "Hours from midnight",
    "boolean": "1 for true and 0 for false",
}


def serialised(model: Model) -> bytes:
    """An input for each of the model's columns, and an output for each that scoring adds, but for the flags."""
    graph, outputs = lower(model)
    titled = titled_outputs(model, outputs)
    taken = [*titled, *model.columns]
    inputs = {name: free_name(name, taken) if name in titled else name for name in model.columns}
    declared = [_input(model, column, name) for column, name in inputs.items()]
    declared = declared or [_declared(ROWS, DOUBLE, "Any number for each row.")]
    builder = Builder(declared[0].name, [*titled, *inputs.values()])
    translation = OnnxTranslation(builder, model, inputs)
    translation.write(graph.needed_for(titled.values()))
    results = []
    for title, value in titled.items():
        result = translation.of(value)
        if value is outputs.chosen:
            labels = class_labels(model)
            place = result.then("IsNaN").choose(len(labels), result).cast(INTEGER)
            builder.name_output(place.take(np.array([*labels, ""], object)), title)
            results.append(_declared(title, STRING, "Empty for a row that cannot be scored."))
        else:
            builder.name_output(result, title)
            results.append(_declared(title, DOUBLE, "NaN for a row that cannot be scored."))
    if builder.size > MAX_BYTES:
        raise FitwellError(
            "The model needs more than the 2 GB that an ONNX file holds. Export a smaller model, such as `readable`, "
            "or score with `fitwell predict`."
        )
    file = onnx.helper.make_model(
        onnx.helper.make_graph(builder.nodes, "fitwell", declared, results, builder.constants),
        opset_imports=[onnx.helper.make_opsetid(domain, version) for domain, version in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="Fitwell",
        doc_string=str(model),
    )
    return bytes(file.SerializeToString())


def _input(model: Model, column: str, name: str) -> onnx.ValueInfoProto:
    kind = model.inputs.kinds[column]
    if kind == "text":
        return _declared(name, STRING, "A level. Empty text is missing.")
    notation = model.inputs.hints.notation(column)
    meaning = _MEANINGS.get("date" if kind == "date" else notation.type or "", "A number")
    clock = f", by the clock of {notation.zone}" if notation.zone else ""
    return _declared(name, DOUBLE, f"{meaning}{clock}. NaN is missing.")


def _declared(name: str, element: int, meaning: str) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, element, [ROWS], meaning)
