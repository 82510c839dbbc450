"""The control room's pages. They only read: every action is a call to the HTTP API."""

from fastapi import APIRouter

from leasewright.web.dashboard import (
    account_pages,
    batch_pages,
    confirmations,
    job_pages,
    new_batch,
    profile_pages,
    question_pages,
    store_pages,
    timeline_pages,
)

router = APIRouter()
for _part in (
    store_pages,
    batch_pages,
    new_batch,
    job_pages,
    profile_pages,
    account_pages,
    timeline_pages,
    question_pages,
    confirmations,
):
    router.include_router(_part.router)
