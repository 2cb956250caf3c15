"""Rules, what they decide about a tool call, and how far each agent enforces them."""
