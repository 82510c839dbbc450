"""The model site, which sells renders and remembers all that it saw.

An account has one draft, which all its tabs share, and a submission pays for whatever is in it.
It refuses one with 402 if the account cannot pay, and with 429 if too many are in progress.
A request without a session gets the sign-in page, with status 200, as on most sites.
"""

from collections import Counter, defaultdict

from tests.simulation.books import Books, Order, Render
from tests.simulation.workload import MAX_ATTEMPTS, UNITS

SIGN_IN_PAGE = {"sign_in": True}
_RENDER_SECONDS = (0.0, 2.0)


def rendering_of(name):
    return f"the rendering of {name}"


class Site:
    def __init__(self, world):
        self.outage = None
        """While it is down: "refused", or the status that its proxy answers with."""
        self.receipts = defaultdict(list)
        """By job name, one for each submission."""
        self.renders = {}
        """By receipt."""
        self.books = Books(world)
        self.orders = defaultdict(Order)
        """By job name."""
        self.asked_again = {}
        """By job name, how many submissions it had when a person last asked for another."""
        self.max_in_progress = self.retry_after = None
        self.refusals = Counter()
        self.visits = Counter()
        self.checked_at = Counter()
        """By account, when the check last found it up and signed in."""
        self.on_the_wire = Counter()
        """By path, the requests that were sent and have yet to land."""
        self.typos = {}
        """By mistyped receipt, what a person does while a poll of it is being answered."""
        self._world = world
        self._sessions = {}
        self._drafts = {}
        self._entered_at = Counter()
        self._browsers = {}

    def is_signed_in(self, account):
        return account in self._sessions.values()

    def sign_out(self, account):
        self._sessions = {key: owner for key, owner in self._sessions.items() if owner != account}

    def history(self, name, workspace):
        return [each for each in self.receipts[name] if self.renders[each].workspace == workspace]

    def answer(self, browser, session, path):
        account = browser.account
        self._see(browser)
        _, action, *arguments = path.split("/")
        if action == "login":
            session = f"session-{next(self._world.serials)}"
            self._sessions[session] = account
            return {"session": session}
        if session not in self._sessions:
            return SIGN_IN_PAGE
        return getattr(self, f"_{action}")(account, *arguments) or {}

    def _see(self, browser):
        """A browser stays connected from its first request until it ends."""
        other = self._browsers.get(browser.account)
        if browser.running:
            if other not in (None, browser) and other.running:
                self._world.breach("two holders", f"{other} and {browser} are both connected")
            self._browsers[browser.account] = browser

    def _account(self, account):
        self.checked_at[account] = self._world.now
        return {"account": account}

    def _visit(self, account, name):
        self.visits[name] += 1

    def _workspace(self, account, name):
        pass

    def _balance(self, account):
        return {unit: self.books.balances[account, unit] for unit in UNITS}

    def _draft(self, account, name):
        self._drafts[account] = name
        self._entered_at[name] = self._world.now

    def _submit(self, account, name, workspace):
        world, order, draft = self._world, self.orders[name], self._drafts.get(account)
        if status := self._refusal(account, order):
            self.refusals[status] += 1
            return {"refused": status, "retry_after": self.retry_after}
        if draft != name:
            world.breach("crossed input", f"{name} submitted the draft of {draft}")
        self._check_repeat(name, workspace)
        receipt, number = f"r{len(self.renders) + 1}", len(self.receipts[name])
        ending = order.endings[number] if number < len(order.endings) else "done"
        seconds = world.random.uniform(*_RENDER_SECONDS)
        render = self.renders[receipt] = Render(
            receipt, name, account, workspace, draft, order, ending, world.now, world.now + seconds
        )
        self.receipts[name].append(receipt)
        self.books.charge(render, self._entered_at[name])
        if order.refund and ending != "done":
            world.after(seconds, self.books.refund, render)
        return {"receipt": receipt}

    def _refusal(self, account, order):
        if self.books.balances[account, order.unit] < order.price:
            return 402
        now = self._world.now
        busy = sum(
            each.account == account and now < each.ready_at for each in self.renders.values()
        )
        return 429 if self.max_in_progress and busy >= self.max_in_progress else None

    def _check_repeat(self, name, workspace):
        breach, receipts = self._world.breach, self.receipts[name]
        unasked = receipts[self.asked_again.get(name, 0) :]
        if unasked and self._state_of(self.renders[unasked[-1]]) != "failed":
            breach("submitted twice", f"{name} paid again after {unasked[-1]}")
        elif self.history(name, workspace):
            breach("same workspace", f"recover cannot tell two submissions of {name} apart")
        if len(unasked) >= MAX_ATTEMPTS:
            breach("too many submissions", f"{name} paid again after {', '.join(unasked)}")

    def _history(self, account, name, workspace):
        found = self.history(name, workspace)
        return {"receipts": [each for each in found if self.renders[each].account == account]}

    def _state_of(self, render):
        return render.ending if self._world.now >= render.ready_at else "rendering"

    def _status(self, account, receipt):
        if receipt in self.typos:
            self.typos[receipt]()
            return {"state": "failed", "price": "0", "refunded": True}
        render = self.renders[receipt]
        state = self._state_of(render) if render.account == account else "rendering"
        return {"state": state, "price": str(render.order.price), "refunded": render.refunded}

    def _result(self, account, receipt):
        render = self.renders[receipt]
        return {"result": rendering_of(render.draft) if render.ending == "done" else None}
