"""The pages of profiles."""

from typing import Literal

from fastapi import Request, Response

from leasewright.client.client import backend_of
from leasewright.model.profile_settings import SETTINGS
from leasewright.model.values import clip
from leasewright.store.views import money_views, overview, questions
from leasewright.web.api.common import TheClient
from leasewright.web.dashboard.rendering import PAGE, page_router, render

router = page_router()


def left_views(request: Request) -> dict[str, float]:
    """The profiles that a sign-in holds with nobody watching, and in how long it lets go."""
    visits = request.app.state.visits.copy()
    return {name: left for name, each in visits.items() if (left := each.abandoned_in) is not None}


@router.get("/profiles")
def profiles_page(
    request: Request,
    client: TheClient,
    show: Literal["", "review", "paused", "trouble", "leased"] = "",
    search: str = "",
    after: str = "",
) -> Response:
    found = backend_of(client).db.read(
        overview.profile_page,
        show=show,
        search=clip(search.strip()),
        after=clip(after),
        limit=PAGE + 1,
    )
    return render(
        request,
        "profiles.html",
        profiles=found[:PAGE],
        accounts=backend_of(client).db.read(money_views.of_accounts, found[:PAGE]),
        more=len(found) > PAGE,
        left=left_views(request),
        show=show,
        search=search,
        after=after,
    )


@router.get("/new-profile")
def new_profile_page(
    request: Request, name: str = "", account: str = "", tag: str = ""
) -> Response:
    tags = [tag] if tag else request.state.caller.tags
    given = {key: setting.default for key, setting in SETTINGS.items()}
    given |= {"name": name, "account": account, "tags": tags}
    return render(request, "new_profile.html", given=given, settings=SETTINGS)


@router.get("/profiles/{name}")
def profile_page(request: Request, client: TheClient, name: str) -> Response:
    profile = client.profiles.get(name)
    return render(
        request,
        "profile.html",
        profile=profile,
        settings=SETTINGS,
        account=client.accounts.get(profile.account),
        units=backend_of(client).db.read(money_views.units),
        questions=len(backend_of(client).db.read(questions.open_ids, profile=profile.name)),
        secrets=client.profiles.list_secrets(name),
        left=left_views(request),
    )
