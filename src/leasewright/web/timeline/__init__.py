"""The timeline: what each job did and waited for, worked out from the events."""
