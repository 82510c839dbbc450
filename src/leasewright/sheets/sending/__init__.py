"""From a request or a batch file to checked jobs in the store."""
