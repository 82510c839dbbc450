"""The everyday browsers that a profile can attach to, under Playwright's names for them."""

from collections.abc import Mapping
from typing import NamedTuple


class Channel(NamedTuple):
    title: str
    linux: str
    """This and the next two name its folder, below where that system keeps programs' data."""
    macos: str
    windows: str

    @property
    def switch_page(self) -> str:
        return f"{'edge' if 'Edge' in self.title else 'chrome'}://inspect/#remote-debugging"


CHANNELS: Mapping[str, Channel] = {
    "chrome": Channel("Chrome", "google-chrome", "Google/Chrome", "Google/Chrome"),
    "chrome-beta": Channel(
        "Chrome Beta", "google-chrome-beta", "Google/Chrome Beta", "Google/Chrome Beta"
    ),
    "chrome-dev": Channel(
        "Chrome Dev", "google-chrome-unstable", "Google/Chrome Dev", "Google/Chrome Dev"
    ),
    "chrome-canary": Channel(
        "Chrome Canary", "google-chrome-canary", "Google/Chrome Canary", "Google/Chrome SxS"
    ),
    "msedge": Channel("Edge", "microsoft-edge", "Microsoft Edge", "Microsoft/Edge"),
    "msedge-beta": Channel(
        "Edge Beta", "microsoft-edge-beta", "Microsoft Edge Beta", "Microsoft/Edge Beta"
    ),
    "msedge-dev": Channel(
        "Edge Dev", "microsoft-edge-dev", "Microsoft Edge Dev", "Microsoft/Edge Dev"
    ),
    "msedge-canary": Channel(
        "Edge Canary", "microsoft-edge-canary", "Microsoft Edge Canary", "Microsoft/Edge SxS"
    ),
}
