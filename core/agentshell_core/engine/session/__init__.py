"""This package holds a session: its queue of prompts, its turns and its agent's process."""
