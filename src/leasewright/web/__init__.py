"""The server of `leasewright serve`: the HTTP API, the control room and monitoring."""
