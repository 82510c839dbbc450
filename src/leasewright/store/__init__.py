"""The only SQL. Each function takes a transaction, and runs on SQLite and PostgreSQL alike."""
