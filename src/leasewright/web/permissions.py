"""Which role each route needs, and what a token with tags may reach through it.

Every route passes `authorize`, and gets a client whose store keeps it to the token's tags. A route
that is not listed here is refused to all but an admin without tags.
"""

import asyncio
import re
from typing import NamedTuple

from starlette.requests import HTTPConnection

from leasewright.client import callers
from leasewright.client.client import Client
from leasewright.errors import Forbidden, LeasewrightError, StorageError
from leasewright.model.access import Role, TokenRecord
from leasewright.model.questions import QuestionRecord
from leasewright.web.sessions import Sessions


class Need(NamedTuple):
    role: Role
    whole_store: bool = False
    """It concerns every profile, so a token with tags cannot use it."""


_ROUTES = {
    Need(Role.VIEWER): """
        sign_in sign_out static_file check_health list_workers list_schedules list_tasks
        list_jobs count_jobs export_jobs get_job wait_for_job list_job_events get_evidence
        get_artifact get_screenshot list_events stream_events
        list_batches show_batch wait_for_batch export_batch fetch_batch quote_batch quote_jobs
        quote_row batch_row_view
        list_questions get_question get_question_file get_question_picture
        list_profiles get_profile list_snapshots list_accounts get_account
        overview_page batches_page batch_page jobs_page job_page profiles_page profile_page
        account_page tasks_page timeline_page workers_page questions_page question_page
        get_status evidence_page
    """,
    Need(Role.VIEWER, whole_store=True): "get_metrics audit",
    Need(Role.OPERATOR): """
        enqueue enqueue_with_files enqueue_many enqueue_file edit_jobs edit_job edit_job_with_files
        cancel_jobs retry_jobs cancel_job retry_job resolve_job send_again send_again_with_files
        change_batch pause_batch resume_batch cancel_batch retry_batch quote_file make_row_again
        new_job_page new_batch_page preview_batch ask_about_jobs ask_about_paying answer_question
        dismiss_job dismiss_jobs ask_about_dismissing
    """,
    Need(Role.OPERATOR, whole_store=True): """
        pause_task resume_task resume_tasks ask_about_resuming dismiss_worker dismiss_schedules
    """,
    Need(Role.ADMIN): """
        add_profile add_profiles add_profiles_from_file change_profile remove_profile
        pause_profile resume_profile review_profile approve_profile import_login roll_back_profile
        list_secrets set_secret remove_secret change_account pause_account resume_account get_trace
        new_profile_page sign_in_page view_socket ask_about_profile ask_about_account
        ask_about_balance ask_about_change
    """,
    Need(Role.ADMIN, whole_store=True): """
        prune list_tokens add_token confirm_token remove_token people_page ask_about_token
    """,
}
NEEDS = {name: need for need, names in _ROUTES.items() for name in names.split()}
"""By the name of the route's function."""

_UNLISTED = Need(Role.ADMIN, whole_store=True)
_NAMED_KIND = re.compile(r"/(profile|account)s/")


def allows(caller: TokenRecord, route: str) -> bool:
    need = NEEDS.get(route, _UNLISTED)
    return caller.role.covers(need.role) and not (need.whole_store and caller.tags)


def allows_question(caller: TokenRecord, route: str, question: QuestionRecord) -> bool:
    """What a profile asks is part of signing in to it, so its answer and picture are an admin's."""
    return allows(caller, route) and (caller.role is Role.ADMIN or not question.secret)


def lacks_role(caller: TokenRecord, needed: Role) -> str:
    return f"That needs the role {needed}, and the token {caller.name} has the role {caller.role}."


async def authorize(connection: HTTPConnection) -> None:
    # Only /healthz comes without a caller.
    caller: TokenRecord | None = getattr(connection.state, "caller", None)
    connection.state.client = connection.app.state.client
    if caller is not None:
        connection.state.client = await _client_if_allowed(connection, caller)


async def still_allowed(connection: HTTPConnection) -> bool:
    """For a stream or a socket, whose token or whose profile's tags may have changed since."""
    try:
        if (caller := await connection.app.state.sessions.caller(connection)) is None:
            return False
        if caller.tags:
            connection.state.client = await _client_if_allowed(connection, caller)
    except StorageError:
        pass  # Nothing can be read meanwhile, and no token removed.
    except LeasewrightError:
        return False
    return True


async def _client_if_allowed(connection: HTTPConnection, caller: TokenRecord) -> Client:
    sessions: Sessions = connection.app.state.sessions
    route = connection.scope["route"].name
    if not caller.role.covers(role := NEEDS.get(route, _UNLISTED).role):
        raise Forbidden(lacks_role(caller, role))
    if not allows(caller, route):
        raise Forbidden(f"That concerns the whole store, and the token {caller.name} has tags.")
    if not caller.tags:
        return sessions.callers.client_for(caller)
    client = await asyncio.to_thread(sessions.callers.client_for, caller)
    if subject := _subject(connection):
        await asyncio.to_thread(callers.require, client, *subject)
    return client


def _subject(connection: HTTPConnection) -> tuple[str, object] | None:
    """What the address names. It is checked here, whatever the route goes on to do with it."""
    named = connection.path_params
    for part, numbered in (("id", "job"), ("question", "question")):
        if (id := named.get(part)) is not None:
            # Whatever else might pass for a number is refused as no id at all.
            return numbered, int(id) if re.fullmatch(r"[0-9]{1,19}", id) else id
    if "batch" in named:
        return "batch", named["batch"]
    kind = _NAMED_KIND.search(connection.scope["path"])
    return (kind[1], named["name"]) if kind and "name" in named else None
