"""An agent's tab is a job. Whichever worker claims it calls the agent's MCP server for orders."""
