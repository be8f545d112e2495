"""A condition on the rows, in the syntax of ``DataFrame.query``."""

import ast
import re
from collections.abc import Collection, Hashable
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce

from surrpolicy.errors import PolicyError
from surrpolicy.formula.code import invoke, is_vector
from surrpolicy.formula.columns import quoted
from surrpolicy.formula.expression import Term, parse_term
from surrpolicy.formula.split import STRING, Parser, caller_scope, syntax_tree

_QUERY_SYNTAX = re.compile(rf"{STRING.pattern}|`[^`]*`|@\w+|[&|]")
_MARK = "_variable_"


def parse_condition(text: str, columns: Collection[Hashable], rows: int | None) -> Term:
    """The term that is true on the rows which meet the condition."""
    scope, marked = caller_scope(), {}

    def in_python(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] == "@":
            if token[1:] not in scope or is_vector(scope[token[1:]], rows):
                raise PolicyError(f"{token} must be a variable that holds a value or a short list.")
            value = marked[_MARK + token[1:]] = scope[token[1:]]
            return f"[*{_MARK}{token[1:]}]" if isinstance(value, list) else _MARK + token[1:]
        # & and | bind more loosely than comparisons.
        loose = {"&": " and ", "|": " or "}
        return quoted(token[1:-1]) if token[0] == "`" else loose.get(token, token)

    Parser(columns, {}).check_quoting(re.sub("`[^`]*`", "", text))
    tree = _Elementwise().visit(syntax_tree(_QUERY_SYNTAX.sub(in_python, text)))
    return replace(parse_term(tree, columns, {**scope, **marked}, rows), name=text)


class _Elementwise(ast.NodeTransformer):
    """Makes ``and``, ``or``, ``not``, ``in`` and chained comparisons work row by row."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        join = partial(invoke, "both" if isinstance(node.op, ast.And) else "either")
        return reduce(join, map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return invoke("negation", self.visit(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        links = map(_link, deepcopy(sides), node.ops, sides[1:])
        return reduce(partial(invoke, "both"), links)


def _link(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    listed = isinstance(operator, ast.Eq | ast.NotEq) and isinstance(right, ast.List | ast.Tuple)
    if not (listed or isinstance(operator, ast.In | ast.NotIn)):
        return ast.Compare(left, [operator], [right])
    match = invoke("among", left, right)
    return invoke("negation", match) if isinstance(operator, ast.NotIn | ast.NotEq) else match
