"""The sessions screen: one list of the tasks of all hosts, and of the stored sessions."""
