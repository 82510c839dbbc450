"""Serve the site that `renders.py` works on, and write a login for each of its three accounts.

A render costs 10 credits, and an account may have two in progress. The site moderates prompts that
say "gore". It fails and refunds "a glass fox" once, and "a knot" every time.

    python examples/renders_site.py

Then, in another terminal:

    leasewright profile add ann bob cy --tag studio --tabs 3
    leasewright profile import ann ann.json
    leasewright profile import bob bob.json
    leasewright profile import cy cy.json
    leasewright enqueue render --from examples/renders.csv --batch march --tag studio
    leasewright worker examples/renders.py --drain
    leasewright batch export march --to done.csv
    leasewright batch fetch march --to pictures
"""

import json
import threading
from pathlib import Path

from leasewright.demo.site import DemoSite

BALANCES = {"ann": 20, "bob": 60, "cy": 200}


def set_up(site: DemoSite, folder: Path) -> None:
    site.set_price("image", 10)
    site.max_in_progress, site.retry_after = 2, 2
    site.banned_words.add("gore")
    site.fail("a glass fox", times=1)
    site.fail("a knot")
    for user, balance in BALANCES.items():
        site.set_balance(user, balance)
        (folder / f"{user}.json").write_text(json.dumps(site.storage_state(user, app=True)))


if __name__ == "__main__":
    with DemoSite(render_seconds=5, port=8400) as site:
        set_up(site, Path())
        print(f"The site is at {site.url}/app. Press Ctrl-C to stop it.", flush=True)
        threading.Event().wait()
