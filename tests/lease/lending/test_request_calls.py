"""What a synchronous script sends through `request` and its routes gets the profile's headers."""

from datetime import timedelta

import pytest
from playwright.sync_api import Error

from leasewright.demo.site.server import Response
from tests.support.faulty_site import FaultySite


class EchoingSite(FaultySite):
    def respond(self, request, account):
        if request.path == "/moved":
            return Response(status=int(request.query["by"]), headers={"Location": "/echo"})
        echo = [request.method, request.headers.get("x-key", ""), request.body.decode()]
        return Response(" ".join(echo).encode(), 404 if request.path == "/missing" else 200)


def test_each_way_to_send_keeps_its_method_and_body_and_gets_the_header(client):
    post = "url => fetch(url, {method: 'POST', body: 'x'}).then(answer => answer.text())"
    with EchoingSite() as site:
        client.profiles.add("me", extra_headers=[f"{site.url}=X-Key: k"])
        with client.lease("me") as context:
            page, request = context.new_page(), context.request
            page.goto(site.url)
            page.route("**/moved*", lambda route: route.fulfill(response=route.fetch()))
            for status, echo in [(307, "POST k x"), (303, "GET k ")]:
                url = f"{site.url}/moved?by={status}"
                assert request.post(url, data="x", timeout=timedelta(minutes=1)).text() == echo
                assert request.fetch(url_or_request=url, method="post", data="x").text() == echo
                assert page.evaluate(post, url) == echo
            with pytest.raises(Error, match=r"APIRequestContext\.get: 404"):
                request.get(url=f"{site.url}/missing", fail_on_status_code=True)
