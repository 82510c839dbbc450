import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from leasewright import Flow
from tests.support.stores import drain


@pytest.fixture
def exported(monkeypatch):
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield bodies
        server.shutdown()


async def test_each_phase_is_a_span_of_the_jobs_trace(app, client, exported):
    @app.task(poll_every=0.01, max_attempts=1)
    class Order(Flow):
        async def configure(self):
            pass

        async def submit(self):
            return "receipt"

        async def poll(self):
            return True

        async def collect(self):
            raise RuntimeError("a secret")

    client.profiles.add("shop")
    client.enqueue(Order, profile="shop")
    await drain(app)

    spans = [
        span
        for body in exported
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    phases = ["configure", "submit", "poll", "collect"]
    assert [span.name for span in spans] == [f"Order {phase}" for phase in phases]
    assert len({span.trace_id for span in spans}) == 1
    assert [bool(span.status.code) for span in spans] == [False, False, False, True]
    assert b"a secret" not in b"".join(exported)
