"""Experiments that find what the tabs of one profile share on a site."""

from leasewright.probe.page import probe_page
from leasewright.probe.report import PageReport

__all__ = ["PageReport", "probe_page"]
