"""Questions through the HTTP API, and what its roles and tags may do with them."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright.store.db.schema import jobs
from tests.support.workbooks import png
from tests.web.asking import CODE, app, asked, waiting_in_place
from tests.web.control_room import drain
from tests.web.serving import body, serving
from tests.web.test_people import holder_of

pytestmark = pytest.mark.quick


def test_questions_are_listed_in_pages_and_answered_by_text_or_by_number(api, client):
    sizes = {"choices": ["small", "large"]}
    asked(client, "ask", sizes, sizes, batch="may")
    (typed,) = asked(client, "ask", {})
    first = body(api.get("/questions", params={"limit": 1, "batch": "MAY"}))
    second = body(api.get(api.server.url + first["next"]))
    assert [each["id"] for each in first["items"] + second["items"]] == [1, 2]
    assert second["next"] is None
    for wrong in ({}, {"choice": 3}, {"choice": True}, {"value": "a"}, {"value": "1", "choice": 1}):
        assert api.post("/questions/1/answer", json=wrong).status_code == 422, wrong

    answers = [{"choice": 2}, {"value": "Small"}, {"value": "a fox"}]
    for id, answer in enumerate(answers, 1):
        body(api.post(f"/questions/{id}/answer", json=answer))
    drain(app)
    ended = body(api.get("/questions", params={"ended": True}))["items"]
    assert [client.jobs.get(each["job"]).result for each in ended] == ["large", "small", "a fox"]
    assert body(api.get("/questions"))["items"] == []
    assert body(api.get(f"/questions/{typed.id}"))["answered_by"] == "server token"
    page = api.get(f"{api.server.url}/jobs/{typed.job}").text
    assert 'Answered by server token: <bdi class="given">a fox' in page
    assert "asked a person" in page and "waiting for a person&#39;s answer" in page


def test_of_two_answers_at_once_one_counts_and_the_other_is_told(each_client):
    each_client.profiles.add("studio")
    (question,) = asked(each_client, "ask", {})
    together = threading.Barrier(2)

    def answer(role):
        http = holder_of(each_client, api.server, role)
        together.wait()
        return http.post(f"/api/v1/questions/{question.id}/answer", json={"value": role})

    with serving(each_client) as api, ThreadPoolExecutor() as pool:
        won, lost = sorted(pool.map(answer, ["operator", "admin"]), key=lambda a: a.status_code)
    winner = body(won)["answered_by"]
    assert f"already been answered by {winner}" in body(lost, 409)["detail"]
    assert each_client.questions.get(question.id).answer == winner


def test_a_questions_files_are_served_as_artifacts_are(api, client):
    (pictures,) = asked(client, "pick", {"prompt": "fox"})
    (page,) = asked(client, "ask", {"show": ["page.html"]})
    address = f"/questions/{pictures.id}/files/{pictures.choices[1].file.sha256}"
    shown = api.get(address)
    assert (shown.content, shown.headers["content-type"]) == (png(100), "image/png")
    assert api.get(address, headers={"Range": "bytes=1-3"}).content == b"PNG"
    assert api.get(address, params={"name": "other.html"}).status_code == 404

    sent = api.get(f"/questions/{page.id}/files/{page.show[0].sha256}").headers
    assert sent["content-type"] == "application/octet-stream"
    assert sent["content-disposition"].startswith('attachment; filename="page.html"')
    assert "sandbox" in sent["content-security-policy"]
    assert api.get(f"/questions/{pictures.id}/files/{page.show[0].sha256}").status_code == 404


def test_only_an_admin_answers_a_secret_and_nothing_gives_it_back(api, client, caplog):
    caplog.set_level(logging.DEBUG)
    operator = holder_of(client, api.server, "operator")
    with waiting_in_place(client, "code") as question:
        here = f"/questions/{question.id}"
        refused = operator.post(f"/api/v1{here}/answer", json={"value": CODE})
        assert "needs the role admin" in body(refused, 403)["detail"]
        assert operator.get(f"/api/v1{here}/picture").status_code == 403
        for path in ("/", here, f"/jobs/{question.job}"):
            page = operator.get(path).text
            assert "Only an admin can answer" in page and "data-answers" not in page

        wrong = [{"value": [CODE]}, {"choice": CODE}, {"code": CODE}, CODE, {"value": CODE * 2000}]
        said = [api.post(f"{here}/answer", json=each) for each in wrong]
        said += [api.post(f"{here}/answer", json={"value": CODE}) for _ in range(2)]
        assert [each.status_code for each in said] == [422] * 5 + [200, 409]
        assert client.jobs.wait(question.job).result == len(CODE)
    said += [refused, api.get(here), api.get("/events"), operator.get(here)]
    assert CODE not in "".join(each.text for each in said) + caplog.text


def test_a_token_with_tags_counts_and_goes_through_only_its_own(each_client):
    for name in ("ours", "theirs"):
        each_client.profiles.add(name, tags=[name])
        asked(each_client, "ask", *[{"text": f"Of {name}?"}] * 2, profile=name, batch="shared")
    with serving(each_client) as api:
        ours = holder_of(each_client, api.server, "operator", ["ours"])
        assert "2 questions to answer" in ours.get("/").text
        for path in ("/questions", "/questions?batch=shared&task=ask", "/questions?after=2"):
            page = ours.get(path).text
            assert "2 left" in page and "Of ours?" in page and "theirs" not in page
        assert ours.post("/api/v1/questions/3/answer", json={"value": "a"}).status_code == 404
        assert "4 left" in api.get(f"{api.server.url}/questions").text


def test_other_pages_lead_to_the_questions_and_the_metrics_count_them(api, client):
    asked(client, "ask", {}, {}, batch="may")
    with waiting_in_place(client, "ask", text="Is it there?", keep_page=True):
        overview, batch, profile, metrics = (
            api.get(api.server.url + path).text
            for path in ("/", "/batches/may", "/profiles/studio", "/metrics")
        )
    assert overview.index("Is it there?") < overview.index('id="counts"')
    assert "2 more questions to answer" in overview and "/questions?batch=may&amp;" in overview
    assert "blocked: needs answer" not in overview and "Nothing needs a person" not in overview
    assert "2 questions wait" in batch and '"/questions?batch=may"' in batch
    assert "3 questions wait" in profile and '"/questions?profile=studio"' in profile
    assert 'leasewright_jobs{reason="needs_answer",state="blocked"} 2.0' in metrics
    assert 'leasewright_questions{expiring="true"} 1.0' in metrics
    assert 'leasewright_questions{expiring="false"} 2.0' in metrics


def test_a_question_warns_that_a_restore_may_have_lost_its_answer(api, client):
    (question,) = asked(client, "ask", {})
    address = f"{api.server.url}/questions/{question.id}"
    assert "may be paid for again" not in api.get(address).text
    client._connection.db.write(lambda tx: tx.run(jobs.update().values(restored=True)))
    assert "may be paid for again" in api.get(address).text
