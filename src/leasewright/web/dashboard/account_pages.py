"""An account's money and limits."""

from fastapi import Request, Response

from leasewright.client.client import backend_of
from leasewright.store.views import money_views
from leasewright.web.api.common import TheClient
from leasewright.web.dashboard.rendering import page_router, render

router = page_router()


@router.get("/accounts/{name}")
def account_page(request: Request, client: TheClient, name: str) -> Response:
    account = client.accounts.get(name)
    flows = {task.name for task in client.tasks() if task.flow}
    return render(
        request,
        "account.html",
        account=account,
        units=backend_of(client).db.read(money_views.units),
        flows=sorted({*flows, *account.max_pending_by_task}),
    )
