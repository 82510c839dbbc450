"""Schemathesis calls the documented routes with what their schema allows, and what it does not."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.web.serving import BEARER, body

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_no_request_causes_a_server_error(api, client, mode):
    described = body(api.get(f"{api.server.url}/openapi.json"))
    # The stream never ends.
    schema = schemathesis.openapi.from_dict(described).exclude(path_regex="/stream$")
    statuses = set()
    for result in schema.get_all_operations():
        operation = result.ok()
        if not client.profiles.list(account="studio"):
            client.profiles.add("studio")
        statuses |= exercise(operation, mode, api.server.url, client.enqueue("t", tag="none").id)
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
        real = {key: {"id": job, "name": "studio"}[key] for key in made_up}
        for case.path_parameters in [made_up, real] if made_up else [made_up]:
            params = {"timeout": 0} if operation.path.endswith("/wait") else None
            response = case.call(base_url=url, headers=BEARER, params=params)
            case.validate_response(response, checks=CHECKS)
            statuses.add(response.status_code)

    if mode.is_positive or operation.body or list(operation.iter_parameters()):
        call()
    return statuses
