"""A small image generation site that has the hazards of a real one, and keeps its own records."""

from leasewright.demo.site.images import expected_image, reference_image
from leasewright.demo.site.routes import PASSWORD, RESULT_NAME, DemoSite

__all__ = ["PASSWORD", "RESULT_NAME", "DemoSite", "expected_image", "reference_image"]
