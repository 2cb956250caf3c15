"""No two candidates of a comparison have the same name."""

from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.result import Result, Workspace


def test_the_pane_tells_one_agents_sessions_apart_and_after_a_restart_the_id_does():
    panes = {"aaaa11": ("a", 1), "bbbb11": ("b", 2), "cccc11": ("b", 2), "dddd11": ("b", 3)}
    comparison = Comparison(id="x", created=0, cwd="/")
    for session, (agent, number) in panes.items():
        result = Result(id=session, agent=agent, status="succeeded", workspace=Workspace("/"))
        comparison.candidates[session] = Candidate(result, number=number)
    assert list(comparison.names().values()) == ["a", "b (bbbb)", "b (cccc)", "b (3)"]
