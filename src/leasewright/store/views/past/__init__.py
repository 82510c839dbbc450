"""What held jobs back at an earlier time, worked out from the events."""
