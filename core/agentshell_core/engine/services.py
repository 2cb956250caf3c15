"""What the tasks of one caller share."""

from functools import cached_property
from pathlib import Path

import anyio

from ..agents.registry import Roster
from ..execution.executor import Executor
from ..model.caller import Caller
from ..model.config import Config
from ..store.catalog import Catalog
from ..store.store import Store
from .update_log import UpdateLog


class Services:
    """`updates` and `agent_slots` are the whole engine's. A `caller` of None is this process itself."""

    def __init__(self, config: Config, data: Path, executor: Executor) -> None:
        self.config, self.data, self.executor = config, data, executor
        self.caller: Caller | None = None
        self.keeps_timings = True  # Those of a scripted model say nothing of an agent's health.
        self.roster = Roster(config)
        self.store = Store(data)
        self.catalog = Catalog(self.store, config)
        self.updates = UpdateLog()
        self.agent_slots = anyio.CapacityLimiter(config.limits.agents)

    def for_caller(self, caller: Caller | None, config: Config) -> "Services":
        services = Services(config, self.data, self.executor)
        services.caller, services.updates, services.agent_slots = caller, self.updates, self.agent_slots
        return services

    @cached_property
    def protected_files(self) -> list[str]:
        """Loads every adapter, so ask for it in a thread."""
        return self.roster.settings_files()
