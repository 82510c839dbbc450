"""Reads the script that Playwright's recorder wrote as a list of statements."""

import ast
import re
import textwrap
from collections.abc import Callable, Iterator

from leasewright.authoring.recording.steps import edited, literal

TAB = re.compile(r"page\d*")

_BOILERPLATE = re.compile(r"(browser|context) = |(browser|context)\.close\(\)|#")
# No steps on the site: an empty tab, Chromium's own pages, and the tab that saves the login.
_IDLE = re.compile(
    r"page\d* = context\.new_page\(\)"
    r'|page\d*\.goto\("(about:blank|chrome.*|.*/\.leasewright-offline)"\)'
)
_CLOSE = re.compile(r"page\d*\.close\(\)")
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


class Statement:
    """If it is not `understood`, it has no nodes and must not be run."""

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
        return edited(self.text, change, self.nodes)


def read_script(script: str, url: str) -> list[Statement]:
    body = script.partition("\ndef run(")[2].partition("\n")[2]
    body = body.rpartition("\nwith sync_playwright()")[0] or body
    texts = (textwrap.dedent(each).strip() for each in re.split(r"\n(?= {0,4}\S)", body))
    statements = [Statement(text) for text in texts if text and not _BOILERPLATE.match(text)]
    return _on_the_jobs_page(_on_the_site(statements), url)


def _on_the_site(statements: list[Statement]) -> list[Statement]:
    """Without the tabs that were never used, and the closing of the windows at the end."""
    kept = [each for each in statements if not (each.understood and _IDLE.fullmatch(each.text))]
    while kept and _CLOSE.fullmatch(kept[-1].text):
        kept.pop()
    used = {tab for each in kept if not _CLOSE.fullmatch(each.text) for tab in each.tabs()}
    return [each for each in kept if used.issuperset(each.tabs())]


def _on_the_jobs_page(statements: list[Statement], url: str) -> list[Statement]:
    """The first tab is called `page`, is loaded first, and stays open."""
    first = next((tab for each in statements for tab in each.tabs(ast.Load)), "page")
    swap = {first: "page", "page": first}
    renamed = [
        Statement(each.edited(lambda node: swap.get(getattr(node, "id", ""))))
        for each in statements
        if each.text != f"{first}.close()"
    ]
    if not (renamed and renamed[0].text.startswith("page.goto(")):
        renamed.insert(0, Statement(f"page.goto({literal(url)})"))
    return renamed


def _is_expected(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return bool(_NAMES.fullmatch(node.id))
    if isinstance(node, ast.Attribute):
        return bool(_ATTRIBUTES.fullmatch(node.attr))
    return isinstance(node, _SYNTAX)
