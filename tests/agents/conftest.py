import pytest

from tests.agents.agents import workers_logs
from tests.support.processes import Fleet
from tests.support.stores import add_signed_in


@pytest.fixture
def fleet(site):
    with Fleet("tests.agents.app", env={"SITE": site.url}) as fleet:
        add_signed_in(fleet.client, site, tabs=5)
        (fleet.folder / "files").mkdir()
        yield fleet
        # Shown when the test fails.
        print(fleet.logs(), *(log.read_text() for log in fleet.folder.glob("agent-*/log")))
        print(workers_logs(fleet))
