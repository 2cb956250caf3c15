"""The sandbox confines a program, and all that it starts.

choosing.py decides whether a program is confined, and by which method; canary.py has proved that method first.
building.py decides what the program may touch, and writes that down as a `Confinement`. bubblewrap.py, landlock.py and
seatbelt.py turn it into a command line, with which executor.py starts the program. A session uses all this through
agent_sandbox.py, and checks and set-up through commands.py.
"""
