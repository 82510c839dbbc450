"""Records what a person does on a profile, and makes a task file of it."""
