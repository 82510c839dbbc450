"""The routes under `/api/v1`."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from leasewright.web.api import (
    accounts,
    artifacts,
    attention,
    batches,
    editing,
    enqueueing,
    events,
    jobs,
    mending,
    overview,
    profiles,
    questions,
    session,
    tables,
    tokens,
)
from leasewright.web.problems import DOCUMENTED

# This only describes the scheme in OpenAPI. The middleware enforces it.
BEARER = Depends(HTTPBearer(scheme_name="token", auto_error=False))

router = APIRouter(prefix="/api/v1", responses=DOCUMENTED, dependencies=[BEARER])
# `/jobs/export` must come before `/jobs/{id}`.
_JOB_PARTS = (enqueueing, editing, mending, attention, tables, jobs, artifacts, batches)
for _part in (*_JOB_PARTS, questions, profiles, accounts, events, overview, session, tokens):
    router.include_router(_part.router)
