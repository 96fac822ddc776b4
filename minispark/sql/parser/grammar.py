"""sqlglot's parser for Spark, changed where it would lose something that Spark keeps.

sqlglot translates between dialects, so it rewrites calls, types and intervals into its own terms.
Here every call stays as it was written, and types and intervals are read by our own rules.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar

from sqlglot import errors, exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import Token, TokenType

from ...serialization import call_site
from ...unsupported import OutOfScope, refusal
from ..ddl import parse_type
from ..errors import ParseException
from .intervals import UNITS, interval_value

# It warns of each statement that it leaves unparsed, and we report those ourselves.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class _Dialect(Spark):
    class Tokenizer(Spark.Tokenizer):
        # In a string, a quote is escaped by a backslash or by doubling it.
        STRING_ESCAPES: ClassVar[list[str]] = ["\\", "'", '"']


_DIALECT = _Dialect()
_SPECIAL_SYNTAX = (
    "OVERLAY",
    "POSITION",
    "TRIM",
    "BROADCAST",
    "BROADCASTJOIN",
    "MAPJOIN",
)
# Spark's operators on values, from the loosest to the tightest before multiplication.
_LEVELS: tuple[dict[tuple[TokenType, ...], str], ...] = (
    {(TokenType.PIPE,): "|"},
    {(TokenType.CARET,): "^"},
    {(TokenType.AMP,): "&"},
    {
        (TokenType.LT, TokenType.LT): "shiftleft",
        (TokenType.GT, TokenType.GT, TokenType.GT): "shiftrightunsigned",
        (TokenType.GT, TokenType.GT): "shiftright",
    },
    {(TokenType.PLUS,): "+", (TokenType.DASH,): "-", (TokenType.DPIPE,): "concat"},
)


class Constant(exp.Expression):
    """A value and its type, both in `meta`."""

    arg_types: ClassVar[dict[str, bool]] = {}


class Conversion(exp.Expression):
    """A cast, with its type and whether it is a `try_cast` in `meta`."""

    arg_types: ClassVar[dict[str, bool]] = {"this": True}


def call(name: str, *args: exp.Expr | None) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=[arg for arg in args if arg is not None])


class _Parser(SparkParser):
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        **{name: SparkParser.FUNCTION_PARSERS[name] for name in _SPECIAL_SYNTAX},
        "CAST": lambda self: self._parse_conversion(False),
        "EXTRACT": lambda self: self._parse_field_of(),
        "TRY_CAST": lambda self: self._parse_conversion(True),
        "SUBSTR": lambda self: self._parse_substring_call("substr"),
        "SUBSTRING": lambda self: self._parse_substring_call("substring"),
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        "CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]
    }
    PLACEHOLDER_PARSERS: ClassVar[dict[TokenType, Any]] = {
        **SparkParser.PLACEHOLDER_PARSERS,
        TokenType.PLACEHOLDER: lambda self: exp.Placeholder(this=self._markers_before()),
    }

    def _parse_field_of(self) -> exp.Expr:
        """A column's name shows the field as it was written, and sqlglot would rewrite it."""
        field = exp.var(self._curr.text)
        self._advance()
        if not self._match_set((TokenType.FROM, TokenType.COMMA)):
            self.raise_error("Expected FROM after the field")
        return self.expression(exp.Extract(this=field, expression=self._parse_bitwise()))

    def _markers_before(self) -> int:
        earlier = self._tokens[: self._index - 1]
        return sum(token.token_type == TokenType.PLACEHOLDER for token in earlier)

    def _parse_bitwise(self, level: int = 0) -> exp.Expr | None:
        if level == len(_LEVELS):
            return self._parse_factor()
        left = self._parse_bitwise(level + 1)
        while left and (name := self._match_operator(_LEVELS[level])):
            right = self._parse_bitwise(level + 1)
            if right is None:
                self.raise_error("Expected a value after the operator")
            left = call(name, left, right)
        return left

    def _match_operator(self, operators: dict[tuple[TokenType, ...], str]) -> str | None:
        for kinds, name in operators.items():
            ahead = self._tokens[self._index : self._index + len(kinds)]
            if tuple(token.token_type for token in ahead) == kinds:
                self._advance(len(kinds))
                return name
        return None

    def _parse_conversion(self, is_try: bool) -> exp.Expr:
        value = self._parse_assignment()
        if not self._match(TokenType.ALIAS) or not self._curr:
            self.raise_error("Expected AS and a type")
        start, depth = self._curr.start, 0
        while self._curr and (depth or self._curr.token_type != TokenType.R_PAREN):
            depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(self._curr.token_type, 0)
            self._advance()
        node = self.expression(Conversion(this=value))
        node.meta.update(type=parse_type(self.sql[start : self._prev.end + 1]), is_try=is_try)
        return node

    def _parse_substring_call(self, name: str) -> exp.Expr:
        args = self._parse_csv(self._parse_assignment)
        for word in ("FROM", "FOR"):
            args += self._parse_csv(self._parse_assignment) if self._match_text_seq(word) else []
        return call(name, *args)

    def _parse_interval(self, *ignored: Any, **too: Any) -> Any:
        start = self._index
        if not self._match(TokenType.INTERVAL):
            return None
        words: list[str] = []
        while (amount := self._parse_amount(bool(words))) is not None:
            words.append(amount)
            while self._curr and _is_unit(self._curr):
                words.append(self._curr.text)
                self._advance()
                if not self._match_text_seq("TO"):
                    break
                words.append("to")
        if not words:  # It is a column's name.
            self._retreat(start)
            return None
        node = Constant()
        node.meta["value"], node.meta["type"] = interval_value(words)
        return node

    def _parse_amount(self, needs_unit: bool) -> str | None:
        signs = {TokenType.DASH: "-", TokenType.PLUS: "+"}
        sign = signs.get(self._curr.token_type, "") if self._curr else ""
        ahead = self._tokens[self._index + len(sign) :][:2]
        if not ahead or ahead[0].token_type not in (TokenType.NUMBER, TokenType.STRING):
            return None
        has_unit = len(ahead) == 2 and _is_unit(ahead[1])
        if not has_unit and (needs_unit or ahead[0].token_type == TokenType.NUMBER):
            return None
        self._advance(len(sign) + 1)
        return (sign + ahead[0].text).removeprefix("--")


def _is_unit(token: Token) -> bool:
    is_word = token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER)
    return is_word and token.text.lower().removesuffix("s") in UNITS


def parse_statement(text: str) -> exp.Expr:
    return _parsed(text, lambda parser, tokens: parser.parse(tokens, text))


def parse_value(text: str) -> exp.Expr:
    """Parse an expression, which may have an alias."""

    def parse(parser: _Parser, tokens: list[Token]) -> list[exp.Expr | None]:
        return parser._parse(lambda own: own._parse_expression(), tokens, text)

    return _parsed(text, parse)


def split_statements(script: str) -> list[str]:
    """Cut a script at the semicolons that are outside its strings and comments."""
    statements, start, end = [], None, 0
    for token in _tokens(script):
        if token.token_type != TokenType.SEMICOLON:
            start, end = token.start if start is None else start, len(script)
        elif start is not None:
            statements.append(script[start : token.start])
            start = None
    return statements if start is None else [*statements, script[start:end]]


def _tokens(text: str) -> list[Token]:
    try:
        tokens = _DIALECT.tokenize(text)
    except errors.TokenError:
        raise syntax_error("a string, a name or a comment is not closed", text) from None
    for token, following in pairwise(tokens):
        # The function and its column are called `window` too. The clause goes on with a name.
        if token.token_type == TokenType.WINDOW and following.text in ("(", ".", ","):
            token.token_type = TokenType.VAR
    return tokens


def _parsed(text: str, parse: Callable[[_Parser, list[Token]], list[exp.Expr | None]]) -> exp.Expr:
    try:
        trees = parse(_Parser(dialect=_DIALECT), _tokens(text))
    except errors.ParseError as error:
        if any(token.token_type == TokenType.COLLATE for token in _tokens(text)):
            raise OutOfScope(refusal("COLLATE", "compare the lower() of the strings")) from None
        found = error.errors[0] if error.errors else {}
        near, line = found.get("highlight") or "", found.get("line") or 1
        mark = " " * max((found.get("col") or 0) - len(near), 0) + "^" * len(near)
        why = found.get("description") or "unexpected text"
        why = (
            "a part of it is missing"
            if why.startswith("Required keyword")
            else why.partition(" <Token")[0]
        )
        shown = "".join(text.splitlines()[line - 1 : line])
        raise syntax_error(
            f"at or near {near!r} on line {line}: {why}", f"{shown}\n{mark}"
        ) from None
    whole = [tree for tree in trees if tree is not None and not isinstance(tree, exp.Semicolon)]
    if len(whole) != 1:
        raise syntax_error(f"there must be one statement, and there are {len(whole)}", text)
    return whole[0]


def syntax_error(why: str, text: str) -> ParseException:
    return ParseException(f"Syntax error: {why}\n{text}\n  at {call_site()}", "PARSE_SYNTAX_ERROR")
