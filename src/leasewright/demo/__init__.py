"""`leasewright demo`: a small generation site, and a batch of jobs run against it."""
