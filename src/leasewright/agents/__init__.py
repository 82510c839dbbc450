"""`leasewright mcp`: tasks and tabs as tools for an AI agent, over the Model Context Protocol."""
