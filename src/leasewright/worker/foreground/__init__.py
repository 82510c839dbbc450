"""Workers for someone who is waiting: that of `leasewright run`, and that of the test kit."""
