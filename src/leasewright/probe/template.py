"""Arguments that are sent more than once, in which `{workspace}` keeps the runs apart."""

import json
from collections.abc import Mapping
from typing import Any

from leasewright.model.work import new_job

WORKSPACE = "{workspace}"
# As long as a real workspace and of the same kind, so it passes the same checks. Lower-case letters
# and digits are what a site leaves alone when it makes an address from a name.
STAND_IN = "probe0a1b2c3d4e5f6a7b"
REPEATED = "The cause may be that repetition, and not the flow."


class Template:
    """Making one refuses arguments that no job could have."""

    def __init__(self, task: str, args: Mapping[str, Any] | None) -> None:
        job = new_job(task, args, profile="probe")
        self.args = dict(args or {})
        self.files = job.files
        # As JSON, the text in models, sets and keys is reached too, and only text can match.
        texts = {name: json.dumps(value) for name, value in json.loads(job.args).items()}
        self._texts = {name: text for name, text in texts.items() if WORKSPACE in text}
        self.holders = list(self._texts)
        """The arguments that hold `{workspace}`."""

    def filled(self, workspace: str = STAND_IN) -> dict[str, Any]:
        return self.args | {
            name: json.loads(text.replace(WORKSPACE, workspace))
            for name, text in self._texts.items()
        }

    def way_out(self, cause: str = "") -> str:
        """What to do if the site takes a name only once. It is empty if no argument is repeated."""
        fixed = [name for name in self.args if name not in self.holders]
        if not self.holders:
            advice = (
                f"If the site takes a name only once, put {WORKSPACE} in that argument, as in "
                f'"Fox {WORKSPACE}", and each run gets a name of its own.'
            )
        elif fixed:
            advice = (
                f"If the site takes a name only once, that argument needs {WORKSPACE}, which is in "
                f"{', '.join(self.holders)} and not in {', '.join(fixed)}."
            )
        else:
            return ""
        return f"{cause} {advice}".lstrip()


def sentences(*parts: str) -> str:
    """Join them, each with its full stop, which an error's own text may lack."""
    given = filter(None, map(str.strip, parts))
    return " ".join(part if part.endswith((".", "?", "!", "…")) else f"{part}." for part in given)
