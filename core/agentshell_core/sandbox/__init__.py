"""The sandbox confines a program, and all that it starts.

building.py decides what a program may touch, and writes that down as a `Confinement`. bubblewrap.py and seatbelt.py
turn it into a command line, with which executor.py starts the program. A session uses it through agent_sandbox.py.
"""
