"""The commands for profiles and accounts."""
