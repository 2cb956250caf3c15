"""Prints the table in docs/performance.md. Name groups to run only those."""

import sys

from . import applying, diffs, disk, guarding, host, overhead, panes, scale, warming

GROUPS = [panes.showing, panes.typing, panes.growing, panes.reopening, panes.resting, panes.starting]
GROUPS += [overhead.running, overhead.probing, scale.browsing, scale.isolating, scale.supplying]
GROUPS += [host.crowding, host.attaching, host.relaying, host.idling, host.killing, diffs.reading]
GROUPS += [guarding.recording, guarding.confining, guarding.verifying, applying.streaming, disk.cleaning]
GROUPS += [warming.warming]

if unknown := set(sys.argv[1:]) - {group.__name__ for group in GROUPS}:
    sys.exit(f"No group {unknown.pop()}. Choose from: {', '.join(group.__name__ for group in GROUPS)}")
print("| Measure | agentshell | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|")
for group in GROUPS:
    if group.__name__ in sys.argv[1:] or len(sys.argv) == 1:
        for figure in group():
            print(figure.row(), flush=True)
