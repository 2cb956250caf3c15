"""Results by test from whichever test runners a check starts, with no set-up in the project."""

from .collector import ReportCollector, can_focus
from .junit import REPORT_VARIABLE
from .report import CaseResult, Focus, LoadFailure, Report, TestOutcome

__all__ = [
    "REPORT_VARIABLE",
    "CaseResult",
    "Focus",
    "LoadFailure",
    "Report",
    "ReportCollector",
    "TestOutcome",
    "can_focus",
]
