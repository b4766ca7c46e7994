"""What to write for a function that R or patsy has, and that a formula here lacks."""

import ast

# By the function's name in R or patsy.
_ADVICE = {
    "offset": "an offset is a term by itself, as in y ~ x + offset(log(t))",
    "Surv": "name the time as the target, and the status as `event`, as in fw.Cox('time ~ x', event='status')",
    "Q": "put a name with spaces or signs in backticks",
    "ifelse": "write a condition as a factor of 0 or 1, as in I((x > 0) * a + (x <= 0) * b)",
    "interaction": "write an interaction as a:b",
    "ordered": "write C(x). An Enum or an ordered categorical keeps the order of its levels",
    "as_numeric": "write the column by itself. If it is text, convert it in the table",
    "cr": "write ns(x, df=4) for a natural cubic spline",
    "rcs": "write ns(x, df=4) for a restricted cubic spline",
    "standardize": "write scale(x)",
}


def advice(function: str, arguments: list[ast.expr]) -> str:
    """A clause that gives Fitwell's spelling of a call, or nothing if none is known."""
    match function, arguments:
        case "cbind", [events, ast.BinOp(ast.Name(trials), ast.Sub(), same)] if ast.dump(same) == ast.dump(events):
            return f"model the proportion: {_proportion(events, trials)}"
        case "cbind", [events, others]:
            total = ast.unparse(ast.BinOp(events, ast.Add(), others))
            return (
                f"model the proportion: add a column `trials` that holds {total}, and {_proportion(events, 'trials')}"
            )
    return _ADVICE.get(function, "")


def _proportion(events: ast.expr, trials: str) -> str:
    share = ast.unparse(ast.BinOp(events, ast.Div(), ast.Name(trials)))
    return f"write I({share}) on the left, with family='binomial' and weights={trials!r}"
