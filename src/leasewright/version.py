"""This release's number. Reading it from the package's metadata would slow `--version`."""

VERSION = "2.0.0"
