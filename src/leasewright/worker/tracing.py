"""OpenTelemetry spans, one for each phase, when the `otel` extra is installed."""

import contextlib
import importlib.util
import os
import sys
import uuid
from collections.abc import Iterator
from typing import Any

from leasewright.model.records import Phase
from leasewright.model.standing import Lease
from leasewright.model.work import Claimed

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class Tracing:
    """Uses the program's tracer provider or, if it has none, the standard OTLP variables."""

    def __init__(self) -> None:
        self._tracer: Any = None
        self._own_provider: Any = None
        wanted = any(map(os.environ.get, _ENDPOINTS))
        if "opentelemetry.trace" not in sys.modules and not (
            wanted and importlib.util.find_spec("opentelemetry")
        ):
            return
        from opentelemetry import trace

        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            if not wanted:
                return
            provider = self._own_provider = _exporting_provider()
        self._tracer = provider.get_tracer("leasewright")

    def close(self) -> None:
        if self._own_provider:
            self._own_provider.shutdown()

    def span(
        self, phase: Phase, job: Claimed, lease: Lease
    ) -> contextlib.AbstractContextManager[None]:
        return self._span(phase, job, lease) if self._tracer else contextlib.nullcontext()

    @contextlib.contextmanager
    def _span(self, phase: Phase, job: Claimed, lease: Lease) -> Iterator[None]:
        from opentelemetry import trace

        # A job's phases run on many machines. Ids made from its workspace put them in one trace.
        ids = uuid.uuid5(uuid.NAMESPACE_OID, job.workspace).int
        root = trace.SpanContext(ids, ids >> 64, True, trace.TraceFlags(trace.TraceFlags.SAMPLED))
        attributes = {
            "leasewright.job": job.id,
            "leasewright.task": job.task,
            "leasewright.phase": phase.value,
            "leasewright.attempt": job.attempts,
            "leasewright.profile": lease.profile,
            "leasewright.account": lease.account,
            "leasewright.token": lease.token,
        }
        with self._tracer.start_as_current_span(
            f"{job.task} {phase}",
            context=trace.set_span_in_context(trace.NonRecordingSpan(root)),
            attributes=attributes,
            # An exception's text may hold a cookie or a password, so only its type is sent.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except BaseException as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(trace.StatusCode.ERROR)
                raise


def _exporting_provider() -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME", "leasewright")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
