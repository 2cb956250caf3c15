import subprocess

from agentshell_core.execution import marks
from agentshell_core.execution.command import OUTPUT_LIMIT, StickyShell, run_shell
from agentshell_core.execution.executor import LocalExecutor

from ..helpers import processes, until


async def test_output_is_capped_at_both_ends():
    done = await run_shell(LocalExecutor(), "echo FIRST; yes | head -c 1000000; echo LAST; echo oops >&2; exit 4", ".")
    assert (done.exit_code, done.stderr) == (4, "oops\n")
    assert done.stdout.startswith("FIRST") and done.stdout.endswith("LAST\n") and "bytes left out" in done.stdout
    assert len(done.stdout) < OUTPUT_LIMIT + 100


async def test_a_timeout_ends_the_whole_tree():
    done = await run_shell(LocalExecutor(), "(sleep 300 &); echo so far; sleep 300", ".", timeout=0.5)
    assert (done.exit_code, done.output) == (None, "so far\nTimed out after 0.5 s.")
    await until(lambda: not processes(), 5)


async def test_environments(monkeypatch):
    monkeypatch.setenv("OUTER", "outer")
    outputs = [
        (await run_shell(LocalExecutor(), "echo $OUTER $INNER", ".", env={"INNER": "in"}, clean=clean)).stdout
        for clean in (False, True)
    ]
    assert outputs == ["outer in\n", "in\n"]


async def test_exports_stay_and_directories_do_not(work):
    shell = StickyShell(LocalExecutor())
    folders = dict.fromkeys([str(work), str(work.parent)], lambda _: {})
    codes = [done.exit_code for _, done in await shell.run('export N="x$N\nb"; cd /; exit 3', folders, 10)]
    (_, done), _ = await shell.run('echo "$N"; pwd', folders, 10)
    assert (codes, done.stdout) == ([3, 3], f"x\nb\n{work}\n")


def test_ending_a_tree_spares_the_session_that_a_marked_process_lives_in():
    mark = marks.new_mark()
    command = ["sh", "-c", f"env {mark.variable}=1 sh -c 'echo; sleep 300'; echo survived"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as editor:
        editor.stdout.readline()
        marks.end_tree(mark)
        assert editor.stdout.read() == b"survived\n"
