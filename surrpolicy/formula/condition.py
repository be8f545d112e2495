"""A condition on the rows, in the syntax of ``DataFrame.query``."""

import re
from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np

from surrpolicy.errors import PolicyError
from surrpolicy.formula.expression import Term, parse_term
from surrpolicy.formula.names import Names
from surrpolicy.formula.split import STRING, Parser, caller_scope, syntax_tree

_QUERY_SYNTAX = re.compile(rf"{STRING.pattern}|@\w+|[&|]")
_MATHEMATICS = "sin cos tan exp log expm1 log1p log10 sqrt sinh cosh tanh floor ceil arctan2"
_MATHEMATICS += " arcsin arccos arctan arccosh arcsinh arctanh"
_MARK = "_variable_"


def parse_condition(text: str, frame: Any) -> Term:
    """The term that is true on the rows which meet the condition."""
    scope, marked = caller_scope(), dict[str, Any]()
    bare = {name: getattr(np, name) for name in _MATHEMATICS.split()}
    names = Names(frame.columns, frame, ChainMap(marked, dict(scope), bare))

    def in_python(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] == "@":
            if token[1:] not in scope or names.is_vector(scope[token[1:]]):
                raise PolicyError(f"{token} must be a variable that holds a value or a short list.")
            marked[_MARK + token[1:]] = scope[token[1:]]
            return _MARK + token[1:]
        # & and | bind more loosely than comparisons.
        return {"&": " and ", "|": " or "}.get(token, token)

    tree = syntax_tree(_QUERY_SYNTAX.sub(in_python, Parser(names).spelled(text)))
    return replace(parse_term(tree, names), name=text)
