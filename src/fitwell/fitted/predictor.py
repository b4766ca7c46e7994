"""The kinds of frozen predictor.

Each is a frozen dataclass of plain data, with a `kind` that tells it apart in a saved file, and:

- `columns`: the table's columns that it reads;
- `parameters`: how many fitted numbers it has;
- `eta(frame)`: the linear predictor of conformed rows without their offset, NaN where there is none, and with a column
  per class if there are more than two;
- `contributions(frame)`: parts that add up to `eta`.
"""

from typing import Annotated

from fitwell.design.nodes import BY_KIND
from fitwell.fitted.blend import Blend
from fitwell.fitted.linear import Linear
from fitwell.fitted.trees import Trees

Predictor = Annotated[Linear | Trees | Blend, BY_KIND]
