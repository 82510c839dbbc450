"""The probe's public names. A package can load names lazily only from its own modules."""

from leasewright.probe.api import probe_flow, probe_page
from leasewright.probe.flow_report import FlowReport
from leasewright.probe.report import PageReport
from leasewright.probe.verifiers import Outcome

__all__ = ["FlowReport", "Outcome", "PageReport", "probe_flow", "probe_page"]
