"""Chooses how `submit` gets its receipt, from what followed the recorded step."""

from typing import NamedTuple

from leasewright.authoring.recording.activity import SOCKET
from leasewright.authoring.recording.addresses import Address, find
from leasewright.authoring.recording.steps import Step, literal


class Receipt(NamedTuple):
    helper: str
    """The name of the one in `receipts`."""
    given: str
    """The code of what it is given, apart from the page and the action."""
    at: float
    """When the recording would have had it."""
    value: str | None = None
    """The recorded one, if it tells one job from another."""

    @property
    def is_address(self) -> bool:
        return (self.value or "").startswith(("http://", "https://"))


def choose(step: Step, later: list[Step], texts: dict[str, str]) -> Receipt | None:
    """The one that best tells jobs apart, or else only shows that the site took it.

    `texts` has the code for each text that was typed.
    """
    before = Address(step.action.url, texts)
    visits = [(visit, Address(visit.url, texts)) for visit in step.visits]
    writes = [write for write in step.own_writes or step.writes if write.method != SOCKET]
    # A request that is sent twice is one that no pattern can pick out.
    globs = [(write.method, Address(write.url).glob()) for write in writes]
    answers = [
        (write, f"{literal(key[1])}, method={literal(key[0])}")
        for write, key in zip(writes, globs, strict=True)
        if globs.count(key) == 1 and write.status and not write.refused
    ]
    answers.sort(key=lambda each: (not each[0].routine, each[0].at), reverse=True)
    # The browser drops an answer when the page moves on.
    readable = [] if any(visit.loads for visit in step.visits) else answers
    mentions = [text for each in later for text in (each.code, each.action.url, each.action.link)]

    for visit, address in visits:
        if news := address.news(before):
            name = news[-1]
            # The address is the better receipt, unless a later step needs the bare name.
            texts_of_steps = (
                (each.text or "").removeprefix(visit.url) if each.method == "goto" else each.target
                for each in later
                if each.method == "goto" or len(name) > 2
            )
            typed = name.casefold() in map(str.casefold, texts)
            bare = not typed and any(find(name, text) for text in texts_of_steps)
            if pattern := address.pattern(before, name if bare else None):
                return Receipt("from_redirect", pattern, visit.at, name if bare else visit.url)
    ids = [(write, given, *pair) for write, given in readable for pair in write.ids.items()]
    used = [each for each in ids if any(find(each[3], text) for text in mentions)]
    for write, given, field, value in used or ids:
        return Receipt("from_response", f"{given}, field={literal(field)}", write.answered, value)
    for visit, address in visits[-1:]:
        moved = (address.segments, address.query) != (before.segments, before.query)
        if moved and (pattern := address.pattern(before)):
            return Receipt("from_redirect", pattern, visit.at)
    for write, given in readable:
        if write.success:
            return Receipt(
                "from_response", f"{given}, field={literal(write.success)}", write.answered
            )
    # A redirect is a surer sign than a text, which a page that refuses the form may show too.
    redirects = [each for each in answers if each[0].redirected]
    for text in [] if redirects else step.shows:
        if text in texts and "\n" not in text:
            at = max([step.action.at, *(write.answered for write in writes)])
            return Receipt("from_element", texts[text], at)
    for write, given in redirects or answers:
        return Receipt("from_response", f"{given}, status={write.status}", write.answered)
    return None
