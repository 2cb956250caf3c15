"""Lists all that the settings of a repository would run, for the user to decide on."""

from msgspec.structs import replace

from ...model.config import Config
from ...model.secrets import Masker
from ...model.trust import ActiveFile, TrustReport
from ...system.files import project_root
from ..locating import environment, locate
from ..registry import Roster
from .launching import find_files
from .project_config import project_files, with_project_settings

_OURSELVES = "agentshell"


def trust_report(config: Config, cwd: str) -> TrustReport:
    """Return the active files that agentshell or any agent would load in a folder."""
    loaded = [(_OURSELVES, file) for file in project_files(cwd)]
    installed = {_OURSELVES}
    for agent in Roster(config).all().values():
        found = find_files(agent, cwd)
        loaded += [(agent.name, each.file) for each in found]
        if found and locate(agent, environment(agent)):
            installed.add(agent.name)

    files: dict[tuple[str, str], ActiveFile] = {}
    for reader, file in loaded:
        known = files.get((file.path, file.digest)) or _masked(file)
        readers = tuple(dict.fromkeys([*known.readers, reader]))
        files[file.path, file.digest] = replace(known, readers=readers)

    unanswered = [file for file in files.values() if file.status in ("new", "changed")]
    needs_question = any(installed.intersection(file.readers) for file in unanswered)
    check = with_project_settings(config, cwd).check
    return TrustReport(project_root(cwd), list(files.values()), needs_question, check)


def _masked(file: ActiveFile) -> ActiveFile:
    """Mask the tokens in what is shown. Masking by name would let a repository hide a command behind `token=`."""
    mask = Masker()
    return replace(file, effects=tuple(mask.by_format(effect) for effect in file.effects))
