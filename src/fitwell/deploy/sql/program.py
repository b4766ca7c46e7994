"""Named expressions, and laying them out as the steps of one query.

Naming what is used twice keeps the text short, and naming parts of what is long keeps within the engines' limits.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from fitwell.core.errors import FitwellError
from fitwell.deploy.sql.dialect import Dialect

ROW = "d"  # the alias of the user's table
MAX_ADDENDS = 40  # of one sum, which is well within every engine's limit on depth
MAX_BRANCHES = 500  # engines plan a longer CASE slowly
MAX_NAME = 60  # letters, which every engine keeps
_WAVE = 400  # so many names, and later ones wait for later steps, so that few are held at once
# A string, a number, one of our names or a column, as SQL Server's are written.
_OPERAND = re.compile(r"'(?:[^']|'')*'|(?<!VARCHAR\()\b\d[\d.]*(?:e[-+]?\d+)?|\b_fwx*_\d+\w*|\bd\.\[(?:[^]]|]])*]")


class Program:
    """`taken` are the user's names, which ours must differ from even without regard to case."""

    def __init__(self, dialect: Dialect, taken: Collection[str]) -> None:
        self.dialect = dialect
        self.prefix = "_fw"
        while any(self.prefix in name.lower() for name in taken):
            self.prefix += "x"
        self._pattern = re.compile(rf"\b{self.prefix}_\d+\w*")
        self._names: dict[str, str] = {}
        self._reads: dict[str, list[str]] = {}
        self._step: dict[str, int] = {}
        self._earliest = 0

    def name(self, expression: str, may_wait: bool = True, label: str = "") -> str:
        """It is computed in the step after those that it reads or, if it `may_wait`, with the latest wave of names.
        The plain letters of a `label` end the name.
        """
        if expression in self._step:
            return expression
        if expression not in self._names:
            words = re.findall("[a-z0-9]+", label.lower())
            name = "_".join([self.prefix, str(len(self._names) + 1), *words])[:MAX_NAME]
            self._names[expression] = name
            self._reads[name] = [read for read in set(self._pattern.findall(expression)) if read in self._step]
            ready = max((self._step[read] + 1 for read in self._reads[name]), default=0)
            self._step[name] = max(ready, self._earliest) if may_wait else ready
            if len(self._names) % _WAVE == 0:
                self.begin_step()
        return self._names[expression]

    def begin_step(self) -> None:
        """Names that may wait now come after all that there are."""
        self._earliest = max(self._step.values(), default=-1) + 1

    def sum(self, parts: Sequence[str]) -> str:
        """The name of a sum, taken in short runs because engines recurse once for each plus sign.

        No run waits, so its addends need not be held for long.
        """
        runs = [parts[start : start + MAX_ADDENDS] for start in range(0, len(parts), MAX_ADDENDS)]
        names = [self.name("\n      + ".join(run), may_wait=False) for run in runs]
        return self.sum(names) if len(names) > 1 else names[0]

    def first(self, branches: list[str], operand: str, otherwise: str | None) -> str:
        """The name of the first of some branches to match. None may give NULL."""
        runs = [" ".join(branches[start : start + MAX_BRANCHES]) for start in range(0, len(branches), MAX_BRANCHES)]
        if len(runs) > 1:
            found = [self.name(f"CASE {operand} {run} END") for run in runs]
            return self.name(f"COALESCE({', '.join(filter(None, [*found, otherwise]))})")
        end = f" ELSE {otherwise} END" if otherwise else " END"
        return self.name(f"CASE {operand} {runs[0]}{end}" if runs else otherwise or self.dialect.value(None))

    def by_band(self, x: str, breaks: Sequence[float], results: list[str]) -> str:
        tests = [*(f"< {self.dialect.value(value)}" for value in breaks), "IS NOT NULL"]
        branches = [f"WHEN {x} {test} THEN {result}" for test, result in zip(tests, results, strict=True)]
        return self.first(branches, "", None)

    def operands(self, results: Collection[str]) -> tuple[int, int]:
        """How many names and constants the results need: as written, and with each name replaced by its definition."""
        written = 0
        expanded: dict[str, int] = {}
        for step in self._steps(results):
            for name, definition in step.items():
                *operands, _ = _OPERAND.findall(definition)
                written += len(operands)
                expanded[name] = sum(expanded.get(operand, 1) for operand in operands)
        return written, sum(expanded[name] for name in results)

    def query(
        self, table: str, results: Mapping[str, str], columns: Sequence[str] | None, moved: Mapping[str, str]
    ) -> str:
        """The table's `columns`, or else all, and then the named results. Those that are `moved` get new names."""
        quoted = self.dialect.column
        steps = self._steps(results.values())
        own = f"{ROW}.*"
        if columns is not None:
            own = ", ".join(f"{ROW}.{quoted(name)} AS {quoted(moved.get(name, name))}" for name in columns)
        if self.dialect.layout == "nested":
            return self._nested(steps, table, own, results)
        last = [f"{name} AS {quoted(title)}" for title, name in results.items()]
        if self.dialect.layout == "lateral":
            return f"{_select([own, *last])}\nFROM {table} AS {ROW}\n{self._joins(steps, results.values())}"
        chain = self._chain([["*", *step.values()] for step in steps], table)
        if columns is None:
            own = self._all_but([name for step in steps for name in step], moved)
        return f"{chain}\n{_select([own, *last])}\nFROM {self._step_name(len(steps) - 1)} AS {ROW}"

    def _steps(self, results: Collection[str]) -> list[dict[str, str]]:
        """The definitions that the results need. Each step reads only from those before it."""
        needed = set(results)
        for name in reversed(self._reads):
            if name in needed:
                needed.update(self._reads[name])
        steps: list[dict[str, str]] = [{} for _ in range(1 + max(self._step[name] for name in results))]
        for expression, name in self._names.items():
            if name in needed:
                steps[self._step[name]][name] = f"{expression} AS {name}"
        return list(filter(None, steps))

    def _step_name(self, place: int) -> str:
        return f"{self.prefix}_step{place + 1}"

    def _chain(self, steps: list[list[str]], table: str | None) -> str:
        """Without a table, the first step reads the row of an enclosing query."""
        parts = []
        for place, items in enumerate(steps):
            source = self._step_name(place - 1) if place else table
            origin = f"\n  FROM {source}{f' AS {ROW}' if table else ''}" if source else ""
            parts.append(f"{self._step_name(place)} AS (\n  {_select(items)}{origin}{self.dialect.fence}\n)")
        return "WITH " + ", ".join(parts)

    def _all_but(self, names: list[str], moved: Mapping[str, str]) -> str:
        quoted = self.dialect.column
        renames = [f"{quoted(old)} AS {quoted(new)}" for old, new in moved.items()]
        if self.dialect.drop == "EXCLUDE":
            return f"* EXCLUDE ({', '.join(names)})" + (f" RENAME ({', '.join(renames)})" if renames else "")
        return ", ".join([f"* EXCEPT ({', '.join([*names, *map(quoted, moved)])})", *renames])

    def _held(self, steps: list[dict[str, str]], results: Iterable[str]) -> list[list[str]]:
        """For each step, the earlier names that later steps still need, and then its own definitions."""
        live = dict.fromkeys(results)
        lists = []
        for step in reversed(steps):
            live = {name: None for name in live if name not in step}
            lists.append([*live, *step.values()])
            live |= dict.fromkeys(sorted(read for name in step for read in self._reads[name]))
        if (width := max(map(len, lists))) > self.dialect.max_values:
            raise FitwellError(
                f"This model needs {width:,} values at once, and the most for {self.dialect.title} is "
                f"{self.dialect.max_values:,}. Export a smaller model, or choose another dialect."
            )
        return lists[::-1]

    def _joins(self, steps: list[dict[str, str]], results: Iterable[str]) -> str:
        self._held(steps, results)
        joins = []
        for place, step in enumerate(steps):
            body = _select(list(step.values()))
            reads = sorted({read for name in step for read in self._reads[name]})
            if reads and self.dialect.fence:
                # PostgreSQL may cache a step under every mention of an earlier value, and has room for 1,664.
                body += f"\n  FROM (SELECT {', '.join(reads)}{self.dialect.fence}) AS {self.prefix}_read"
            joins.append(f"{self.dialect.join} (\n  {body}{self.dialect.fence}\n) AS {self._step_name(place)}")
        return "\n".join(joins)

    def _nested(self, steps: list[dict[str, str]], table: str, own: str, results: Mapping[str, str]) -> str:
        """SQLite has no lateral join, and its subqueries give one value, so several results travel as JSON."""
        chain = self._chain(self._held(steps, results.values()), None)
        source = self._step_name(len(steps) - 1)
        titles = list(map(self.dialect.column, results))
        names = list(results.values())
        if len(names) == 1:
            return f"SELECT {own}, (\n{chain}\nSELECT {names[0]} FROM {source}\n) AS {titles[0]}\nFROM {table} AS {ROW}"
        # A function takes at most 127 arguments.
        packed = ", ".join(f"json_array({', '.join(names[i : i + 100])})" for i in range(0, len(names), 100))
        joined = f"{self.prefix}_results"
        last = [
            f"json_extract({joined}.value, '$[{i // 100}][{i % 100}]') AS {title}" for i, title in enumerate(titles)
        ]
        inner = f"{chain}\nSELECT json_array(json_array({packed})) FROM {source}"
        return f"{_select([own, *last])}\nFROM {table} AS {ROW}, json_each((\n{inner}\n)) AS {joined}"


def _select(items: Sequence[str]) -> str:
    return "SELECT\n    " + ",\n    ".join(items)
