"""A repository's ignore rules as one text, so that they can be kept as they were at one moment.

git reads its ignore files anew for each command. An agent that rewrites `.gitignore` would thereby turn the user's
`.env` into a new file of its own. So a turn copies the rules when it starts, and lists files by that copy alone.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...model import caller
from . import git, git_paths, trees

IGNORE_FILE = ".gitignore"


def is_ignore_file(path: str) -> bool:
    return os.path.basename(path) == IGNORE_FILE


def read(repository: str) -> str:
    """Return the rules that are in force in this repository now, in the syntax of one `.gitignore` at its root."""
    # An ignore file counts even if it is ignored itself, as the one in a virtual environment is.
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", f"--exclude=!{IGNORE_FILE}")
    texts = {}
    for path in git.fields(repository, *listing):
        if is_ignore_file(path) and not os.path.islink(os.path.join(repository, path)):
            texts[path] = _text_of(Path(repository, path))
    return _joined(repository, texts)


def read_from_tree(objects: str, repository: str, tree: str) -> str:
    """Return the rules as the ignore files in a tree give them."""
    blobs = {path: entry.blob for path, entry in trees.entries(objects, tree).items() if is_ignore_file(path)}
    contents = trees.read_blobs(objects, list(blobs.values()))
    texts = {path: os.fsdecode(content) for path, content in zip(blobs, contents, strict=True)}
    return _joined(repository, texts)


def rule_for(path: str) -> str:
    """Return the rule that ignores exactly this path."""
    return f"/{_literal(path)}\n"


def files_not_ignored(repository: str, rules: str, within: Sequence[str] = ()) -> list[str]:
    """List the files on disk that these rules do not ignore, tracked or not. `within` limits it to some paths."""
    with _as_option(rules) as option, trees.scratch_index() as empty_index:
        listed = git.fields(repository, "ls-files", "-z", "--others", option, "--", *within, env=empty_index)
    return [path for path in listed if not path.endswith("/")]  # The others are nested repositories.


def ignored_among(rules: str, paths: Sequence[str]) -> set[str]:
    """Return those of the paths that the rules ignore. The files need not exist."""
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        git.git(folder, "init", "--quiet", "--template=")
        Path(folder, IGNORE_FILE).write_bytes(os.fsencode(rules))
        done = git.run(
            folder,
            *("check-ignore", "--no-index", "-z", "--stdin"),
            env={"GIT_LITERAL_PATHSPECS": "0"},  # This command refuses the setting.
            stdin=git.nul_separated(f"./{path}" for path in paths),
        )
    if done.returncode not in (0, 1):
        raise git.failure(folder, "check-ignore", done)
    return {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0")[:-1]}


@contextmanager
def _as_option(rules: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(prefix="agentshell-") as file:
        file.write(os.fsencode(rules))
        file.flush()
        yield f"--exclude-from={file.name}"


def _joined(repository: str, texts: Mapping[str, str]) -> str:
    """Join ignore files, given by their paths. The last rule that fits wins, so the weakest file comes first."""
    lines = _rules_in(_text_of(_global_file(repository)))
    _, shared_git_folder = git_paths.git_folders(repository)
    lines += _rules_in(_text_of(shared_git_folder / "info/exclude"))
    for path in sorted(texts, key=lambda each: each.count("/")):
        folder = os.path.dirname(path)
        lines += [_seen_from_the_root(rule, folder) for rule in _rules_in(texts[path])]
    return "".join(f"{line}\n" for line in lines)


def _global_file(repository: str) -> Path:
    configured = git.run(repository, "config", "--path", "core.excludesFile").stdout.removesuffix(b"\n")
    if configured:
        return Path(repository, os.fsdecode(configured))
    config_home = caller.variables().get("XDG_CONFIG_HOME") or caller.expand_user("~/.config")
    return Path(config_home, "git/ignore")


def _text_of(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""  # git, too, goes on without a file that it cannot read.


def _rules_in(text: str) -> list[str]:
    lines = [line.removesuffix("\r") for line in text.removeprefix("\ufeff").split("\n")]
    return [line for line in lines if line.strip(" !/") and not line.startswith("#")]


def _seen_from_the_root(rule: str, folder: str) -> str:
    """Rewrite a rule of a folder's own ignore file, so that it means the same at the root."""
    if not folder:
        return rule
    pattern = rule.removeprefix("!")
    negation = rule.removesuffix(pattern)
    is_anchored = "/" in pattern.rstrip(" ").removesuffix("/")
    if is_anchored:
        return f"{negation}/{_literal(folder)}/{pattern.removeprefix('/')}"
    return f"{negation}/{_literal(folder)}/**/{pattern}"


def _literal(path: str) -> str:
    """Escape a path for use in a rule. A rule cannot hold a line break, so any character stands for one."""
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")
