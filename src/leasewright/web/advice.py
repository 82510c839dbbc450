"""Takes out of a message what only someone at a terminal could follow. A page has buttons."""

import re

_GROUP = "account|audit|batch|doctor|enqueue|job|profile|restore|serve|task|token|worker"
_COMMAND = rf"leasewright (?:{_GROUP})\b"
_IN_BRACKETS = re.compile(rf" \((?:{_COMMAND}|or --)[^()]*\)")
_OPTION = (
    "app|arg|batch|dates|decimal|encoding|file|file-column|hidden-rows|keep|keep-extra|key-column"
    "|map|profile|replace|sheet|task|unset"
)
_FOR_A_TERMINAL = re.compile(rf"{_COMMAND}|(?<!\S)--(?:{_OPTION})(?![\w-])")
# The form for a sheet has these choices too.
_ON_THE_FORM = {
    r"--dates (day|month)-first": r"\1 first",
    r"--(decimal (?:point|comma))": r"\1",
    r"--hidden-rows skip": "“Skip them”",
    r"--hidden-rows send": "“Send them too”",
    r"with --sheet": "by its name",
    r"Drop --sheet": "Empty the sheet's name",
    r"with --encoding, such as --encoding": "exactly, such as",
    r"Give --encoding": "Give",
    r"Use it with --map .*|Take it with --file-column.*": "Choose what its column gives.",
    r"(Give it again), with --file": r"\1",
}
_BETWEEN_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z])")


def for_a_page(message: str) -> str:
    for option, control in _ON_THE_FORM.items():
        message = re.sub(option, control, message)
    return "\n".join(map(_line, _IN_BRACKETS.sub("", message).split("\n")))


def _line(line: str) -> str:
    first, *rest = _BETWEEN_SENTENCES.split(line)
    if found := _FOR_A_TERMINAL.search(first):
        # The advice is a last clause, as in "this is a file: send it with --file NAME=PATH".
        cause = max(first.rfind(mark, 0, found.start()) for mark in (": ", ", "))
        first = f"{first[:cause]}." if cause > 0 else first
    return " ".join([first, *(each for each in rest if not _FOR_A_TERMINAL.search(each))])
