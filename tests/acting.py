"""A puppet whose prompt says which calls it makes, and which can wait at a gate while the test plays the user."""

import os
from pathlib import Path

# What follows the last DO in the prompt is the Python to run. What the agent was told is kept for the test.
ACTOR = """
def edit(path, text):
    may('edit', lambda: write(path, text), path=path)

def swap(path, old, new):
    may('edit', lambda: write(path, Path(path).read_text().replace(old, new)), path=path)

def command(line, work=lambda: None):
    may('execute', work, command=line)

def shell(line):
    command(line, lambda: subprocess.run(line, shell=True, stdout=subprocess.DEVNULL))

def gate(name):
    write(Path.home() / f'outbox/{name}.reached', '')
    until_file(f'{name}.open')

write(Path.home() / 'outbox/told', prompt)
exec(prompt.split('DO ')[-1].split('\\n')[0])
say('ok')
"""


def gate_is_reached(name):
    return Path(os.environ["HOME"], f"outbox/{name}.reached").exists()


def open_gate(name):
    Path(os.environ["HOME"], f"{name}.open").touch()
