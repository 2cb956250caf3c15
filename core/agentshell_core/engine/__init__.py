"""All live state: the engine owns tasks, and a task owns its sessions."""
