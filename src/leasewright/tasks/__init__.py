"""What the author of a job sees: App, Flow and Job."""
