"""What works: probes of the agents, their models and MCP servers, and the environment."""
