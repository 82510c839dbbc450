"""The commands that run until they are stopped, and the tokens for the server."""
