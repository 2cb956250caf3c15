"""Commands that prepare a candidate's commit. Both only read, and `reference` is as for `Apply`."""

from ..landing import Draft, WorkToLand
from . import Command


class DescribeWork(Command[WorkToLand], frozen=True):
    """Reply with what there is to decide before this work lands."""

    reference: str
    cwd: str


class DraftMessage(Command[Draft], frozen=True):
    """Have the agent that did the work draft its commit message. If it cannot, the reply is the task's title."""

    reference: str
    cwd: str
