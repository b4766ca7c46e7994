"""Formulas in R's notation, expanded into terms. Nothing in a formula is ever run as Python."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from keyword import iskeyword
from math import inf, pi

from fitwell.core.errors import FitwellError
from fitwell.table.schema import find_column, match_column

MAX_TERMS = 50_000  # a guard on time and memory, since `(a + b + ...)**k` grows exponentially
MAX_DEPTH = 30  # of nesting: more than anyone writes, and far within Python's limit on recursion
MAX_VARIABLES_IN_A_TERM = 8  # a guard: a term's columns multiply with each variable
LONGEST_CALL = 5000  # characters; a guard, since Python's parser can fail on huge input

RANDOM = "|"  # the function of a random effect, whose arguments are its groups, whether it has an intercept, and slopes
_PENALISED = ("s", "te", "ti", "geo", RANDOM)  # the functions that make smooths and random effects

# A name in backticks or a string, within which signs are not operators.
_QUOTED = r"""(?:`[^`]*`)+|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# One of those, a name (with R's dots and `package::`), digits, `**` or any other sign.
_TOKEN = re.compile(rf"{_QUOTED}|(?:[^\W\d]\w*::)?[^\W\d][\w.]*|\d+|\*\*|\S")
_PACKAGE = re.compile(r"^(\w+::|np\.|numpy\.)")  # before a function's name, as in splines::ns and np.log
# R's spellings of true and false, in Python's.
_R_VALUES = {"TRUE": "True", "FALSE": "False", "T": "True", "F": "False"}
CONSTANTS = {"pi": pi, "Inf": inf}  # unless a column has the name


@dataclass(frozen=True)
class Atom:
    """A column, or a call such as `log(age)`. The names in `tree` are those of the table's own columns."""

    label: str
    columns: tuple[str, ...]
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def of(cls, column: str) -> "Atom":
        return cls(column, (column,), ast.Name(column))

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name)

    @property
    def function(self) -> str:
        """The name of the function that it calls, if it is a call."""
        return self.tree.func.id if isinstance(self.tree, ast.Call) and isinstance(self.tree.func, ast.Name) else ""

    @property
    def is_penalised(self) -> bool:
        return self.function in _PENALISED

    def part(self, tree: ast.expr) -> "Atom":
        """An argument of this call, as an atom of its own."""
        if isinstance(tree, ast.Name):
            return replace(self, label=tree.id, columns=(tree.id,), tree=tree)
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        columns = tuple(name for name in self.columns if name in names)
        return replace(self, label=_written(tree, columns), columns=columns, tree=tree)

    def with_option(self, name: str, value: ast.expr, columns: Sequence[str] = ()) -> "Atom":
        """This call with a keyword set to a value, which reads these columns."""
        assert isinstance(self.tree, ast.Call)
        keywords = [*(one for one in self.tree.keywords if one.arg != name), ast.keyword(name, value)]
        tree = ast.Call(self.tree.func, self.tree.args, keywords)
        return replace(self, columns=tuple(dict.fromkeys([*self.columns, *columns]))).part(tree)

    def __str__(self) -> str:
        return quoted(self.label) if self.is_column else self.label


Product = tuple[Atom, ...]


@dataclass(frozen=True)
class Formula:
    """`terms` are products of atoms: main effects first, then pairs, and so on, each in the order written.

    `offsets` are the calls of `offset`, which have no coefficient.
    """

    response: Atom | None
    terms: tuple[Product, ...]
    intercept: bool = True
    offsets: tuple[Atom, ...] = ()

    @property
    def columns(self) -> list[str]:
        """The columns on the right side."""
        return list(dict.fromkeys(name for term in self.terms for atom in term for name in atom.columns))

    @property
    def labels(self) -> list[str]:
        return [label_of(term) for term in self.terms]

    @property
    def is_penalised(self) -> bool:
        """Whether it has a smooth or a random effect."""
        return any(atom.is_penalised for term in self.terms for atom in term)

    def with_terms(self, terms: Iterable[Product]) -> "Formula":
        return replace(self, terms=tuple(sorted(terms, key=len)))

    def __str__(self) -> str:
        terms = [] if self.intercept else ["0"]
        terms += [":".join(map(str, term)) for term in self.terms]
        terms += map(str, self.offsets)
        return f"{self.response or ''} ~ {' + '.join(terms) or '1'}".lstrip()


def label_of(term: Product) -> str:
    return ":".join(atom.label for atom in term)


def quoted(name: str) -> str:
    """A column's name as a formula needs it."""
    return name if name.isidentifier() and not iskeyword(name) else "`" + name.replace("`", "``") + "`"


def _written(tree: ast.expr, columns: Collection[str]) -> str:
    """An expression as a formula needs it."""
    tree = deepcopy(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in columns:
            node.id = quoted(node.id)
    return ast.unparse(tree)


def parse(text: str, columns: Sequence[str], reserved: Collection[str] = ()) -> Formula:
    """Expand a formula over a table's columns. `.` stands for all but the response's and the `reserved` ones."""
    if not isinstance(text, str):
        raise FitwellError(f"A formula is text such as 'y ~ x + z', not {type(text).__name__}.")
    parser = _Parser(text, columns)
    response = None
    if "~" in parser.tokens[1:]:
        response = parser.atom()
        if not parser.takes("~"):
            raise parser.fault("the left side must be one column, or one call such as log(y) or I(a / b)")
    else:
        parser.takes("~")
    used = {*reserved, *(response.columns if response else ())}
    parser.rest = [name for name in columns if name not in used]
    terms = parser.sum(depth=0)
    if parser.next:
        raise parser.fault(f"`{parser.next}` was not expected. Put names with spaces or signs in backticks")
    offsets = tuple(term[0] for term in terms.values() if len(term) == 1 and term[0].function == "offset")
    others = (term for term in terms.values() if len(term) > 1 or term[0] not in offsets)
    formula = Formula(response, (), parser.intercept, offsets).with_terms(others)
    if response and (response,) in formula.terms:
        raise FitwellError(f"`{response.label}` is on both sides of the formula. Remove it from the right side.")
    return formula


def split_at_bar(text: str) -> tuple[str, str | None]:
    """What stands before and after a `|` outside brackets and quotes, if there is one."""
    depth = 0
    for match in _TOKEN.finditer(text):
        depth += (match[0] == "(") - (match[0] == ")")
        if match[0] == "|" and not depth:
            return text[: match.start()], text[match.end() :]
    return text, None


_Terms = dict[frozenset[Atom], Product]


class _Parser:
    """Recursive descent. From the loosest to the tightest, the operators are `+ -`, `* /`, `:` and `**`."""

    def __init__(self, text: str, columns: Sequence[str]):
        self.text = text
        self.columns = dict.fromkeys(columns)
        self.intercept = True
        self.place = 0
        self.rest: list[str] = []
        self.matches = list(_TOKEN.finditer(text))
        self.tokens = ["**" if match[0] == "^" else match[0] for match in self.matches]

    @property
    def next(self) -> str:
        return self.tokens[self.place] if self.place < len(self.tokens) else ""

    def takes(self, *wanted: str) -> str:
        token = self.next if self.next in wanted else ""
        self.place += bool(token)
        return token

    def fault(self, problem: str) -> FitwellError:
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "..."
        return FitwellError(f"The formula '{shown}' cannot be read: {problem}.")

    def sum(self, depth: int) -> _Terms:
        if depth > MAX_DEPTH:
            raise self.fault(f"it nests more than {MAX_DEPTH} deep")
        terms: _Terms = {}
        sign = self.takes("+", "-") or "+"
        while sign:
            if constant := self.takes("0", "1"):
                self.intercept = (constant == "1") == (sign == "+")
            elif sign == "+":
                self._add(terms, self.product(depth).values())
            else:
                for key in self.product(depth):
                    terms.pop(key, None)
            sign = self.takes("+", "-")
        return terms

    def product(self, depth: int) -> _Terms:
        terms = self.interaction(depth)
        while operator := self.takes("*", "/"):
            right = self.interaction(depth)
            if operator == "*":
                self._add(terms, [*right.values(), *self._crossed(terms.values(), right.values())])
            else:
                self._add(terms, self._crossed([sum(terms.values(), ())], right.values()))
        return terms

    def interaction(self, depth: int) -> _Terms:
        terms = self.power(depth)
        while self.takes(":"):
            terms = self._add({}, self._crossed(terms.values(), self.power(depth).values()))
        return terms

    def power(self, depth: int) -> _Terms:
        if self.takes("("):
            terms = self._random_effects(depth + 1) if self._is_random_effect() else self.sum(depth + 1)
            if not self.takes(")"):
                raise self.fault("a bracket is not closed")
        elif self.takes("."):
            terms = self._add({}, [(Atom.of(name),) for name in self.rest])
        else:
            terms = self._add({}, [(self.atom(),)])
        if self.takes("**"):
            degree = self.takes(*"12345678")
            base = list(terms.values())
            if not degree:
                raise self.fault("`**` must be followed by a whole number from 1 to 8")
            if len(base) == 1:
                raise self.fault(f"`**` crosses terms. For a power, write I({base[0][0]}**{degree})")
            for _ in range(int(degree) - 1):
                self._add(terms, self._crossed(terms.values(), base))
        return terms

    def _is_random_effect(self) -> bool:
        """Whether the bracket that has just opened holds a bar of its own."""
        depth = 0
        for token in self.tokens[self.place :]:
            depth += (token == "(") - (token == ")")
            if depth < 0 or (token == "|" and not depth):
                return not depth
        return False

    def _random_effects(self, depth: int) -> _Terms:
        """As in lme4: `a/b` nests b within a, and a double bar makes the effects independent."""
        outer = self.intercept
        self.intercept = True
        varying = list(self.sum(depth).values())
        intercept = self.intercept
        self.intercept = outer
        if not self.takes("|") or any(len(term) > 1 or term[0].is_penalised for term in varying):
            raise self.fault("a random effect is written (1 | g) or (1 + x | g), with I(x * z) for a product")
        slopes = [term[0] for term in varying]
        sets = [(intercept, slopes)]
        if self.takes("|"):
            sets = [(True, []), *((False, [slope]) for slope in slopes)][0 if intercept else 1 :]
        groups = self.product(depth).values()
        return self._add({}, [(_random_effect(*one, group),) for group in groups for one in sets])

    def atom(self) -> Atom:
        start = self.place
        token = self.next
        if not re.match(r"`.+`|[^\W\d]", token, re.DOTALL):
            raise self.fault(f"a column was expected {f'where `{token}` stands' if token else 'at the end'}")
        self.place += 1
        if token.startswith("`") or self.next != "(":
            return Atom.of(self._column(token))
        depth = 0
        while self.next:
            depth += (self.next == "(") - (self.next == ")")
            self.place += 1
            if not depth:
                return self._call(start)
        raise self.fault("a bracket is not closed")

    def _column(self, token: str) -> str:
        name = token[1:-1].replace("``", "`") if token.startswith("`") else token
        return find_column(name, self.columns, "named in the formula")

    def _call(self, start: int) -> Atom:
        """Python's parser reads the call, with a plain name standing in for each column."""
        names: dict[str, str] = {}
        parts = []
        end = self.matches[start].start()
        for place in range(start, self.place):
            token = self.tokens[place]
            match = self.matches[place]
            after = "".join(self.tokens[place + 1 : min(place + 3, self.place)])
            named = after.startswith("(") or (after.startswith("=") and after != "==")
            in_number = match.start() == end and bool(re.fullmatch(r"[\d.]+", self.tokens[place - 1])) and place > start
            is_word = re.match(r"`.+`|[^\W\d]", token, re.DOTALL) and token not in ("True", "False")
            is_value = (token in _R_VALUES or token in CONSTANTS) and not match_column(token, self.columns)
            if is_word and named:
                token = _PACKAGE.sub("", token).replace(".", "_")
            elif is_value:
                token = _R_VALUES.get(token, token)
            elif is_word and not in_number:
                names[f"_{len(names)}"] = self._column(token)
                token = f"_{len(names) - 1}"
            parts.append((" " if match.start() > end else "") + token)
            end = match.end()
        source = "".join(parts)
        try:
            tree = ast.parse(source, mode="eval").body if len(source) <= LONGEST_CALL else None
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.fault(f"`{self.text[self.matches[start].start() : end][:80]}` is not a valid call") from None
        if tree is None or _deeper_than(tree, MAX_DEPTH):
            raise self.fault(f"a call is longer than {LONGEST_CALL:,} characters, or nests more than {MAX_DEPTH} deep")
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in names:
                node.id = names[node.id]
        columns = tuple(dict.fromkeys(names.values()))
        return Atom(_written(tree, columns), columns, tree)

    def _crossed(self, left: Collection[Product], right: Collection[Product]) -> list[Product]:
        if len(left) * len(right) > 4 * MAX_TERMS:
            raise self.fault(f"it expands to more than {MAX_TERMS:,} terms")
        return [tuple(dict.fromkeys(a + b)) for a in left for b in right]

    def _add(self, terms: _Terms, more: Iterable[Product]) -> _Terms:
        for term in more:
            if len(term) > MAX_VARIABLES_IN_A_TERM:
                raise self.fault(f"an interaction has more than {MAX_VARIABLES_IN_A_TERM} variables")
            terms.setdefault(frozenset(term), term)
        if len(terms) > MAX_TERMS:
            raise self.fault(f"it expands to more than {MAX_TERMS:,} terms")
        return terms


def _random_effect(intercept: bool, slopes: Sequence[Atom], group: Product) -> Atom:
    label = f"({' + '.join([str(int(intercept)), *map(str, slopes)])} | {':'.join(map(str, group))})"
    columns = dict.fromkeys(name for atom in (*slopes, *group) for name in atom.columns)
    arguments = [ast.Tuple([atom.tree for atom in group]), ast.Constant(intercept), *(atom.tree for atom in slopes)]
    return Atom(label, tuple(columns), ast.Call(ast.Name(RANDOM), arguments, []))


def _deeper_than(tree: ast.AST, depth: int) -> bool:
    return depth < 0 or any(_deeper_than(child, depth - 1) for child in ast.iter_child_nodes(tree))
