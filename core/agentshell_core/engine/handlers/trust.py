"""Handles the commands about the user's trust in a repository's own settings."""

from ...agents.trust import records
from ...agents.trust.report import trust_report
from ...model.commands.trust import AnswerTrust, InspectTrust, RevokeTrust
from ...model.trust import TrustReport
from ...policy.options import directory
from ..engine import Engine
from . import handler


def _report(engine: Engine, cwd: str) -> TrustReport:
    return trust_report(engine.services.config, directory(cwd))


@handler
def inspect_trust(engine: Engine, command: InspectTrust) -> TrustReport:
    return _report(engine, command.cwd)


@handler
def answer_trust(engine: Engine, command: AnswerTrust) -> TrustReport:
    records.record_answer(directory(command.cwd), command.files, trusts=command.trusts)
    return _report(engine, command.cwd)


@handler
def revoke_trust(engine: Engine, command: RevokeTrust) -> TrustReport:
    records.revoke(directory(command.cwd))
    return _report(engine, command.cwd)
