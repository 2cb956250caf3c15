"""The rules screen: its table of rules and agents, and the explanations below it."""
