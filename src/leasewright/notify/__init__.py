"""Tells people, through Apprise, and programs, through the webhook, of what has happened."""
