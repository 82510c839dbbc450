"""Serve the site that `pick_and_continue.py` works on, and print the text messages that it sends.

Four pictures cost 4 credits, and a film of one costs 20. Signing in takes a code.

    python examples/pick_and_continue_site.py

Then, in another terminal:

    leasewright profile add ann --tabs 3
    leasewright profile check ann --app examples/pick_and_continue.py  # It asks for the code.
    leasewright enqueue draw --from examples/pick_and_continue.csv --batch films --profile ann
    leasewright worker examples/pick_and_continue.py --drain
    leasewright question list
    leasewright question answer 2  # It says where the pictures are, and asks.
    leasewright question answer 3 4.png
    leasewright question answer 4 --choice 1
    leasewright worker examples/pick_and_continue.py --drain
    leasewright batch export films --to done.csv
    leasewright batch fetch films --to films

To pick in a browser instead, with the pictures side by side, run `leasewright serve`.
"""

import threading
from collections.abc import Callable

from leasewright.demo.site import DemoSite


def set_up(site: DemoSite, phone: Callable[[str], None]) -> None:
    site.set_price("image", 4)
    site.set_price("video", 20)
    site.phones["ann"] = phone


if __name__ == "__main__":
    with DemoSite(render_seconds=3, port=8401) as site:
        set_up(site, lambda code: print(f"Text message for ann: your code is {code}", flush=True))
        print(f"The site is at {site.url}. Press Ctrl-C to stop it.", flush=True)
        threading.Event().wait()
