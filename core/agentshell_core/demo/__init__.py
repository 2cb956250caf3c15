"""The scripted demo agent, and the sample repository that it works on."""
