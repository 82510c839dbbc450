"""Schemathesis calls the documented routes with what their schema allows, and what it does not."""

import json
import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.web.serving import BEARER, body, serving

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_no_request_causes_a_server_error(api, client, mode, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    described = body(api.get(f"{api.server.url}/openapi.json"))
    # The stream never ends.
    schema = schemathesis.openapi.from_dict(described).exclude(path_regex="/stream$")
    statuses = set()
    for result in schema.get_all_operations():
        operation = result.ok()
        if not client.profiles.list(account="studio"):
            client.profiles.add("studio")
        statuses |= exercise(
            operation, mode, api.server.url, client.enqueue("t", tag="none", batch="may").id
        )
    assert {200, 404, 422} <= statuses


def exercise(operation, mode, url, job):
    statuses = set()

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def call(case):
        # Made-up names find nothing, so each case also goes to a job or profile that is there.
        made_up = dict(case.path_parameters or {})
        there = {"id": job, "name": "studio", "batch": "may", "secret": "password"}
        there |= {"question": 1, "row": 1, "sha256": "0" * 64}
        real = {key: there[key] for key in made_up}
        for case.path_parameters in [made_up, real] if made_up else [made_up]:
            params = {"timeout": 0} if operation.path.endswith("/wait") else None
            response = case.call(base_url=url, headers=BEARER, params=params)
            case.validate_response(response, checks=CHECKS)
            statuses.add(response.status_code)

    if mode.is_positive or operation.body or list(operation.iter_parameters()):
        call()
    return statuses


AWKWARD = {
    "text": ["", "a\0b", "\ud800", "x" * 3000, "../..", "http://[", "9" * 400],
    "number": [-1, 2**63, 10**400],
    "time": ["9999-12-31T23:59:59.999999Z", "0001-01-01T00:00:00+23:00", "0001-01-01T00:00:00Z"],
}
FIELDS = [
    ("POST", "/jobs", {"task": "t", "tag": "t"}, "text", "task tag region key run_at"),
    ("POST", "/jobs", {"task": "t", "tag": "t"}, "time", "run_at"),
    ("POST", "/jobs", {"task": "t", "tag": "t"}, "number", "priority"),
    ("POST", "/jobs/1/resolve", {}, "text", "receipt"),
    ("PATCH", "/profiles/studio", {}, "text", "proxy region region_url locale timezone cdp_url"),
    ("POST", "/profiles/studio/review", {}, "text", "why"),
    ("POST", "/profiles/studio/rollback", {}, "number", "snapshot"),
    ("PATCH", "/accounts/studio", {}, "text", "rate gap budget"),
    ("PATCH", "/accounts/studio", {}, "number", "max_pending gap budget"),
    ("PATCH", "/batches/may", {}, "text", "budget"),
    ("PATCH", "/batches/may", {}, "number", "budget"),
    ("POST", "/prune", {}, "number", "older_than"),
]


def test_values_that_a_database_or_a_clock_cannot_hold_cause_no_server_error(each_client):
    """A short run of generated cases seldom gets these past the other fields' checks."""
    each_client.profiles.add("studio")
    each_client.enqueue("t", tag="t", batch="may")
    with serving(each_client) as api:
        api.headers["Content-Type"] = "application/json"
        answers = [
            api.request(method, path, content=json.dumps(base | {field: value}))
            for method, path, base, kind, fields in FIELDS
            for field in fields.split()
            for value in AWKWARD[kind]
        ]
        names = ("reason", "task", "profile", "account", "search", "tag")
        for path in ("/jobs", "/jobs/export", "/profiles", "/events"):
            answers += [api.get(path), api.get(path, params=dict.fromkeys(names, "a\0b"))]
    assert not [(a.url, a.request.content[:99]) for a in answers if a.is_server_error]
