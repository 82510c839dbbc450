"""Keeps money short: a budget is raised, and an account topped up, only once jobs wait for it."""

from tests.chaos.judge import Budgets

BATCH = "foxes"
METERED = "metered"
"""The tag of the profiles whose balance is read."""
PRICE = 2

_LIMITED_ACCOUNT = "team"
_POOR_ACCOUNTS = ("ada", "ben")
# It leaves a credit that pays for nothing.
_FIRST, _MORE = PRICE + 1, 5 * PRICE
_FAILS_EVERY = 8


class Treasurer:
    def __init__(self, client, site):
        self.budgets = Budgets()
        self.raises = self.top_ups = 0
        self._client, self._site = client, site

    def set_up(self):
        """The batch has its first job, and no worker has started."""
        self._site.set_price("image", PRICE)
        self._site.max_in_progress = 2
        self.budgets.set_batch(self._client, BATCH, _FIRST + _MORE)
        self.budgets.set_account(self._client, _LIMITED_ACCOUNT, _FIRST)
        for account in _POOR_ACCOUNTS:
            self._site.set_balance(account, _FIRST)

    def order(self, number, prompt):
        self.budgets.batch_of[prompt] = BATCH
        if number % _FAILS_EVERY == 1:
            self._site.fail(prompt, times=1, refund=number % (2 * _FAILS_EVERY) == 1)

    def attend(self, reasons):
        client, budgets = self._client, self.budgets
        if "over_budget" in reasons:
            for owner, raise_it in (
                (client.batches.get(BATCH), budgets.set_batch),
                (client.accounts.get(_LIMITED_ACCOUNT), budgets.set_account),
            ):
                if owner.budget_left["credits"] < PRICE:
                    raise_it(client, owner.name, budgets.amount(owner.name) + _MORE)
                    self.raises += 1
        for account in _POOR_ACCOUNTS if "out_of_credit" in reasons else ():
            if self._site.balance(account) < PRICE and client.accounts.get(account).out_of_credit:
                self._site.top_up(account, _MORE)
                client.accounts.resume(account)
                self.top_ups += 1
