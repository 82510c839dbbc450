"""An error has its message and, apart from that, a hint that each face words for its reader."""

import copy
import pickle

import pytest

from leasewright import App, Cooldown, Fail, InvalidInput, NotFound, TimedOut
from leasewright.errors import Hint, message_of, placed
from leasewright.web.problems import for_a_page
from tests.support.stores import drain

pytestmark = pytest.mark.quick

SITES_OWN = "The site says: use --file or --batch. Ask in the leasewright job forum."


def test_a_terminal_gets_the_command_and_a_page_its_own_words():
    error = InvalidInput("It has two sheets.", hint=Hint("Give --sheet.", "Choose one.", ["sheet"]))

    for each in (error, copy.deepcopy(error), pickle.loads(pickle.dumps(error))):
        assert str(each) == "It has two sheets. Give --sheet."
        assert for_a_page(each) == "It has two sheets. Choose one."
        assert each.hint.options == ("sheet",)
    assert for_a_page(placed("Row 2", error)) == "Row 2: It has two sheets. Choose one."


@pytest.mark.parametrize("error", [Fail(SITES_OWN), TimedOut(SITES_OWN), Cooldown(5), Fail()])
def test_other_text_is_left_whole_whatever_it_looks_like(error):
    assert for_a_page(error) == message_of(error) == str(error)
    assert error.hint == ""


def test_rows_that_share_a_hint_give_it_once(client, tmp_path):
    client.profiles.add("me")
    (sheet := tmp_path / "rows.csv").write_text("profile,n\nyou,1\nthem,2\n")

    with pytest.raises(NotFound) as refused:
        client.enqueue_file("count", sheet)

    assert str(refused.value).count("leasewright profile list") == 1
    assert "'you'" in for_a_page(refused.value)
    assert "leasewright" not in for_a_page(refused.value).replace(str(sheet), "")


async def test_a_failure_keeps_its_hint_apart_in_the_store(client):
    app = App()

    @app.task(max_attempts=1)
    def pay(job):
        job.profile.secret("pin")

    client.profiles.add("me")
    id = client.enqueue(pay, profile="me").id
    await drain(app)

    job, hint = client.jobs.get(id), "Set it with: leasewright profile secret set me pin"
    assert (job.error.message, job.error.hint) == ("Profile me has no secret pin.", hint)
    assert (job.detail, job.hint) == (f"Job {id} failed in run: {job.error.message} {hint}", hint)
