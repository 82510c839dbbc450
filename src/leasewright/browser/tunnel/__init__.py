"""A tunnel on loopback that keeps Chromium from sending a submission again by itself.

The browser's connections pass through it unopened, so the site sees Chromium's own TLS and HTTP.
"""
