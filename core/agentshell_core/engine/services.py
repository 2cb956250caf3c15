"""What everything in one engine shares."""

from functools import cached_property
from pathlib import Path

from ..agents.registry import Roster
from ..execution.executor import Executor
from ..model.config import Config
from ..store.catalog import Catalog
from ..store.store import Store
from .update_log import UpdateLog


class Services:
    def __init__(self, config: Config, data: Path, executor: Executor) -> None:
        self.config, self.data, self.executor = config, data, executor
        self.roster = Roster(config)
        self.store = Store(data)
        self.catalog = Catalog(self.store, config)
        self.updates = UpdateLog()

    @cached_property
    def protected_files(self) -> list[str]:
        """Loads every adapter, so ask for it in a thread."""
        return self.roster.settings_files()
