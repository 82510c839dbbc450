"""A profile's settings and browser options, its login, and the sign-in window."""
