"""vitest, jest, mocha and `node --test`. `NODE_OPTIONS` makes each Node load a shim that hooks into them."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from .base import ReportBuilder, Runner
from .shim_events import install_shim, read_events
from .wrappers import wrap, wrapper_folder

_RESTORE_NODE_OPTIONS = """\
option={option}
case $NODE_OPTIONS in
  *"$option"*) ;;
  *) export NODE_OPTIONS="$NODE_OPTIONS $option" ;;
esac
exec "$program" "$@"
"""


class NodeRunner(Runner):
    """Installs the shim in `shims/node`."""

    focusable = ("vitest", "jest", "mocha", "node")

    @property
    def _folder(self) -> Path:
        # Coverage tools and transpilers leave alone what is in a folder of this name.
        return self.run.scratch / "node-shim" / "node_modules" / "agentshell"

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        own_options = environment.get("NODE_OPTIONS", "")
        if re.search(r"--(experimental-)?(permission|policy)\b", f"{own_options} {self.run.scripts}"):
            return {}  # Node would refuse to read the shim, and exit.
        preload = str(self._folder / "preload.cjs").replace("\\", "\\\\").replace('"', '\\"')
        option = f'--require "{preload}"'
        variables = {"NODE_OPTIONS": f"{own_options} {option}".strip()}
        wrappers = None
        if self.run.scripts_assign("NODE_OPTIONS"):
            script = _RESTORE_NODE_OPTIONS.format(option=shlex.quote(option))
            variables |= wrap(self.run, environment, ["node"], script)
            wrappers = str(wrapper_folder(self.run, "node"))
        install_shim(self.run, "node", self._folder, self.focusable, wrappers=wrappers)
        return variables

    def read(self, results: ReportBuilder) -> None:
        read_events(self.run, self._folder, results)
