"""A profile's settings. The client, the command line, HTTP, the form and tables are made from this.

A setting is stored in the column of its name, and is shown in that field of `ProfileRecord`. It is
checked by its type, unless `profiles/settings.py` has a stricter rule for it.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args, get_origin

from leasewright.model.declared import Option

# Each is a mapping, or the text that the command line takes.
Entries = Iterable[Mapping[str, Any] | str]
# Each is a path, or the file's contents.
Files = Iterable[str | os.PathLike[str] | bytes]

FROM_STDIN = "Give - to read it from standard input."


class Setting(NamedTuple):
    """What is known of a setting, besides its `Option` on the command line."""

    label: str
    hint: str = ""
    """For the form and the API's schema, where the option's help does not fit."""
    default: Any = None
    """If this is None, None clears the setting."""
    words: Mapping[Any, str] = {}
    """How the form offers each value of a switch or a choice."""
    sealed: bool = False
    """It may hold a secret, so its column is for display, and `NAME_sealed` has it encrypted."""
    files: bool = False
    """Its entries name files."""
    restarts: bool = False
    """A change to it restarts the profile's browser."""
    browser: bool = False
    """As `restarts`, and a browser that we attach to cannot have it."""
    kind: Any = None
    """Its plain type without None, which is filled in from the field."""

    @property
    def many(self) -> bool:
        return get_origin(self.kind) is list

    @property
    def choices(self) -> dict[Any, str]:
        """The words for each value, if it has a fixed set of them."""
        if self.kind is bool:
            return {False: "No", True: "Yes", **self.words}
        values = get_args(self.kind) if get_origin(self.kind) is Literal else ()
        return {value: self.words.get(value, value) for value in values}

    def lines(self, value: Any) -> list[str]:
        """A record's value as a person reads it. One that is off or empty has no line."""
        if not value and not self.default:
            return []
        if self.many:
            return list(value) if self.sealed else [", ".join(value)]
        return [self.choices[value] if self.kind is bool else str(value)]


class ProfileSettings(TypedDict, total=False):
    """The settings that `client.profiles.add` and `client.profiles.set` take.

    `account` is the profile's name unless you give one. An entry of a list is a mapping, or the
    text that the command line takes. A file is a path, or its contents as bytes.
    """

    account: Annotated[
        str | None,
        Option("The site's account, if several profiles share it.", "NAME"),
        Setting("Account", "Profiles of one account share one lease. By default it has its own."),
    ]
    tags: Annotated[
        Iterable[str],
        Option("A tag for jobs. Repeatable.", "NAME", plain=list[str], flag="--tag"),
        Setting("Tags", "A job can be sent to any profile that has a tag.", default=()),
    ]
    tabs: Annotated[
        int,
        Option("Jobs that run at once; 1 at first.", "N"),
        Setting("Tabs", "Jobs that run at once.", default=1),
    ]
    proxy: Annotated[
        str | None,
        Option(f"http, https or socks5. {FROM_STDIN}", "URL"),
        Setting("Proxy", "A URL. Its password is never shown again.", sealed=True, restarts=True),
    ]
    region: Annotated[
        str | None, Option("Where its traffic leaves, such as US.", "NAME"), Setting("Region")
    ]
    region_url: Annotated[
        str | None,
        Option(f"A page that tells the real region. {FROM_STDIN}", "URL"),
        Setting(
            "Region URL",
            "Answers with the exit's region. Shown without its path.",
            sealed=True,
            restarts=True,
        ),
    ]
    locale: Annotated[
        str | None, Option("Such as en-US.", "NAME"), Setting("Locale", restarts=True)
    ]
    timezone: Annotated[
        str | None, Option("Such as Europe/Berlin.", "NAME"), Setting("Time zone", restarts=True)
    ]
    cdp_url: Annotated[
        str | None,
        Option(f"Attach to a running browser: chrome, msedge or a URL. {FROM_STDIN}", "URL"),
        Setting(
            "CDP URL",
            "Attach to a running browser: chrome, msedge, or a URL, whose path is not shown.",
            sealed=True,
            restarts=True,
        ),
    ]
    on_lost: Annotated[
        Literal["recover", "review"],
        Option("After a lost lease: carry on (as at first), or wait for a person."),
        Setting(
            "After a lost lease",
            "Whether its jobs carry on, or wait for a person.",
            default="recover",
            words={"recover": "Any worker recovers it", "review": "Send it to review"},
        ),
    ]
    session_storage: Annotated[
        bool,
        Option("Carry a login in session storage to new tabs; off at first."),
        Setting(
            "Session storage",
            "For a site that keeps its login in session storage.",
            words={False: "Each tab starts empty", True: "The login is carried to new tabs"},
            restarts=True,
        ),
    ]
    identity: Annotated[
        str | None,
        Option("Who the check must find signed in; at first, whom it first names.", "TEXT"),
        Setting("Identity", "Who the check must find signed in. By default, whom it next names."),
    ]
    http_credentials: Annotated[
        Entries | None,
        Option(f"As https://user:password@host. Repeatable. {FROM_STDIN}", "URL", plain=list[str]),
        Setting("HTTP credentials", "At most one for each origin.", sealed=True, browser=True),
    ]
    client_certificates: Annotated[
        Entries | None,
        Option(
            "PEM or PKCS #12. Repeatable.",
            "ORIGIN=FILE",
            plain=list[str],
            flag="--client-certificate",
        ),
        Setting("Client certificates", "PEM or PKCS #12.", sealed=True, files=True, browser=True),
    ]
    trusted_certificates: Annotated[
        Files | None,
        Option(
            "An authority to trust. Repeatable.",
            "FILE",
            plain=list[Path],
            flag="--trusted-certificate",
        ),
        Setting("Trusted certificates", "Of authorities.", sealed=True, files=True, browser=True),
    ]
    ignore_https_errors: Annotated[
        bool,
        Option("Accept any site's certificate; off at first."),
        Setting(
            "HTTPS errors",
            "If they are ignored, any site's certificate is accepted.",
            words={False: "not ignored", True: "ignored"},
            browser=True,
        ),
    ]
    extra_headers: Annotated[
        Entries | None,
        Option(
            f"Repeatable. {FROM_STDIN}", "ORIGIN=NAME:VALUE", plain=list[str], flag="--extra-header"
        ),
        Setting("Extra headers", "Each is sent only to its origin.", sealed=True, browser=True),
    ]
    permissions: Annotated[
        Iterable[str] | None,
        Option("Such as clipboard-read. Repeatable.", "NAME", plain=list[str], flag="--permission"),
        Setting("Permissions", "Such as clipboard-read.", browser=True),
    ]
    viewport: Annotated[
        str | None, Option("Such as 1920x1080.", "SIZE"), Setting("Viewport", browser=True)
    ]
    user_agent: Annotated[
        str | None,
        Option("Replaces the browser's own.", "TEXT"),
        Setting("User agent", browser=True),
    ]
    extensions: Annotated[
        Files | None,
        Option(
            "An unpacked extension. Repeatable.", "FOLDER", plain=list[Path], flag="--extension"
        ),
        Setting("Extensions", "Each is a ZIP file.", sealed=True, files=True, browser=True),
    ]


def _completed(python_type: Any, option: Option, setting: Setting) -> Setting:
    kind = option.plain or python_type
    if NoneType in get_args(kind):
        kind = get_args(kind)[0]
    default = bool(setting.default) if kind is bool else setting.default
    return setting._replace(kind=kind, default=default, hint=setting.hint or option.help)


SETTINGS: Mapping[str, Setting] = {
    name: _completed(*get_args(field)) for name, field in ProfileSettings.__annotations__.items()
}
