"""A job queue for Playwright work on logged-in browser profiles."""
