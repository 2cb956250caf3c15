"""One turn with no UI, from opening the session to ending its process."""

from collections.abc import Callable

from .errors import AgentShellError, UsageError
from .events import Event
from .options import Options, StrPath
from .result import Result
from .sessions.catalog import Catalog
from .sessions.opening import open_session
from .sessions.session import Session


class Run:
    def __init__(self, catalog: Catalog, spec: str | None, cwd: StrPath | None, prompt: str, options: Options) -> None:
        if options.get("base") and not options.get("worktree"):
            raise UsageError("--base says where a worktree starts: give --worktree too.")
        self.session: Session = open_session(catalog, spec, cwd, options, "inspect")
        self._catalog, self._prompt, self._options = catalog, prompt, options

    async def drive(self, on_event: Callable[[Event], None]) -> Result:
        """Cancelling this ends the agent."""
        session = self.session
        session.on_event = on_event
        try:
            if self._options.get("worktree") and (session.record.worktree is None or self._options.get("fork")):
                from .compare.round import Round

                try:
                    session.check(self._prompt)
                    isolation = Round(
                        self._catalog.store, self._catalog.config, session.request.cwd, self._options.get("base")
                    )
                    await isolation.isolate(session, await isolation.start())
                except AgentShellError as error:
                    return session.refuse(str(error))
            return await session.turn(self._prompt)
        finally:
            await session.close()
