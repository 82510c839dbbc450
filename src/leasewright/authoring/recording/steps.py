"""Reads the script that Playwright's recorder wrote as a list of steps."""

import ast
import re
import textwrap
from collections.abc import Callable, Iterator

TAB = re.compile(r"page\d*")

_BOILERPLATE = re.compile(r"(browser|context) = |(browser|context)\.close\(\)|#")
_NAMES = re.compile(r"(page|download)\d*(_info)?|context|dialog|expect|re")
_ATTRIBUTES = re.compile(
    r"get_by_\w+|locator|frame_locator|content_frame|filter|first|last|nth|visible|and_|or_"
    r"|goto|click|dblclick|hover|check|uncheck|fill|press|select_option|set_input_files"
    r"|new_page|close|once|dismiss|expect_popup|expect_download|value|(not_)?to_\w+"
    r"|compile|IGNORECASE|MULTILINE|DOTALL"
)
_SYNTAX = (
    *(ast.Module, ast.Expr, ast.Assign, ast.With, ast.withitem, ast.Call, ast.keyword),
    *(ast.Constant, ast.List, ast.Dict, ast.UnaryOp, ast.USub, ast.BinOp, ast.BitOr),
    *(ast.Lambda, ast.arguments, ast.arg, ast.expr_context),
)


class Step:
    """One statement. If it is not `understood`, it has no nodes and must not be run."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            nodes = list(ast.walk(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError):
            nodes = []
        # The recorder copies a selector that it cannot parse into the code, without quotes.
        self.nodes = nodes if all(map(_is_expected, nodes)) else []

    @property
    def understood(self) -> bool:
        return bool(self.nodes)

    def tabs(self, use: type[ast.expr_context] = ast.expr_context) -> list[str]:
        names = (n.id for n in self.nodes if isinstance(n, ast.Name) and isinstance(n.ctx, use))
        return list(filter(TAB.fullmatch, names))

    def calls(self, *methods: str) -> Iterator[tuple[str, ast.Constant]]:
        """Of each call to one of these with a text: what it is called on, and the text's node."""
        for node in self.nodes:
            match node:
                case ast.Call(ast.Attribute(target, method), [ast.Constant(str()) as text]):
                    if method in methods:
                        yield ast.unparse(target), text

    def edited(self, change: Callable[[ast.expr], str | None]) -> str:
        """The text, with the code that `change` gives in the place of a name or a constant."""
        lines = self.text.encode().split(b"\n")
        leaves = [node for node in self.nodes if isinstance(node, ast.Name | ast.Constant)]
        for node in sorted(leaves, key=lambda node: -node.col_offset):
            if (code := change(node)) is not None:
                line = lines[node.lineno - 1]
                before, after = line[: node.col_offset], line[node.end_col_offset :]
                lines[node.lineno - 1] = before + code.encode() + after
        return b"\n".join(lines).decode()


def read_steps(script: str) -> list[Step]:
    body = script.partition("\ndef run(")[2].partition("\n")[2]
    body = body.rpartition("\nwith sync_playwright()")[0] or body
    statements = (textwrap.dedent(each).strip() for each in re.split(r"\n(?= {0,4}\S)", body))
    return [Step(text) for text in statements if text and not _BOILERPLATE.match(text)]


def _is_expected(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return bool(_NAMES.fullmatch(node.id))
    if isinstance(node, ast.Attribute):
        return bool(_ATTRIBUTES.fullmatch(node.attr))
    return isinstance(node, _SYNTAX)
