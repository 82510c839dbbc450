"""`/healthz` and `/metrics`."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel

from leasewright.client.client import backend_of
from leasewright.errors import StorageError
from leasewright.web.api import BEARER
from leasewright.web.api.common import TheClient
from leasewright.web.metrics import StoreMetrics
from leasewright.web.problems import DOCUMENTED, log

router = APIRouter(tags=["monitoring"], responses=DOCUMENTED)


class Health(BaseModel):
    status: Literal["ok"]


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
def check_health(client: TheClient) -> Health:
    """Whether the database answers. It needs no token, so it says no more than that."""
    try:
        backend_of(client).ping()
    except StorageError as error:
        log.error("%s", error)
        raise StorageError("The database cannot be used.") from None
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[BEARER])
def get_metrics(request: Request, client: TheClient) -> Response:
    """In Prometheus's text format."""
    text = generate_latest(StoreMetrics(client, request.app.state.feed))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
