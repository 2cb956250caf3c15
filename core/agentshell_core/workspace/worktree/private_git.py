"""The repository that an agent has in its worktree.

While the agent works, the worktree's `.git` file leads to a small repository of its own, which borrows the user's
objects and has a copy of the user's refs. So the agent can commit, branch and stash, and nothing of that reaches the
user's repository. Its work is read from its files, and never from its commits.

That of a sealed worktree borrows nothing. It has a copy of the history up to its commit, and no branch or remote.

Everything in that repository is the agent's word. We never run git in it, and never follow a link in it.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

from ..git import encryption, git, git_paths, object_store, past, trees
from .worktrees import Worktree, delete_folder

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_REFS_BYTES = 64 * 2**20
# Of the user's settings for their repository, a sealed worktree gets those that committing needs.
_SETTINGS_WHEN_SEALED = r"^(user\.|filter\.|core\.(autocrlf|eol|filemode|ignorecase|symlinks|precomposeunicode)$)"
# Our notes on the repository. They lie beside it, where the agent cannot write.
_POINTER = ".private-git-pointer"
_SHARED_HEAD = ".private-git-head"  # The commit at which the real worktree and the private repository last agreed.
_SHARED_REFS = ".private-git-refs"  # The user's refs, as it was last given them.
_POSITION = ".private-git-position"  # A copy of its HEAD and its index, from before an update.


def prepare(worktree: Worktree) -> Path:
    """Make the private repository, or bring it up to date. Return the file that stands in for the worktree's `.git`."""
    pointer = worktree.own_folder / _POINTER
    if not pointer.exists():
        _create(worktree)
        pointer.write_bytes(b"gitdir: " + bytes(worktree.private_git) + b"\n")
    catch_up(worktree)
    return pointer


def ensure(worktree: Worktree) -> Path:
    """Do as `prepare` does, but leave a repository that exists as it is."""
    pointer = worktree.own_folder / _POINTER
    if pointer.exists() and worktree.private_git.exists():
        return pointer
    return prepare(worktree)


def _create(worktree: Worktree) -> None:
    private = worktree.private_git
    own, shared = git_paths.git_folders(worktree.path)
    delete_folder(private)
    for folder in ("objects/info", "refs", "hooks", "info"):
        (private / folder).mkdir(parents=True)
    hooks = [path for path in shared.glob("hooks/**/*") if path.suffix != ".sample"]
    for source in (shared / "info/exclude", shared / "info/attributes", *hooks):
        if source.is_file():
            (private / source.relative_to(shared)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, private / source.relative_to(shared))
    commit = git.resolve(worktree.path, "HEAD")
    (private / "HEAD").write_bytes(_real_head(worktree, commit))
    for name in ("index", "info/sparse-checkout"):
        if (own / name).is_file():
            shutil.copy2(own / name, private / name)
    (worktree.own_folder / _SHARED_HEAD).write_text(commit or "")
    (worktree.own_folder / _SHARED_REFS).write_text("")
    if worktree.seal:
        _fill_sealed(worktree)


def _fill_sealed(worktree: Worktree) -> None:
    """Give a sealed worktree's new repository its history and its settings. Nothing in it leads to the user's."""
    past.copy_past(worktree.root, worktree.start, worktree.private_git)
    _write(worktree, "config", _config(worktree, included=[]))
    listed = git.run(worktree.root, "config", "--local", "-z", "--get-regexp", _SETTINGS_WHEN_SEALED).stdout
    for setting in os.fsdecode(listed).split("\0")[:-1]:
        name, has_value, value = setting.partition("\n")
        if not has_value:
            value = "true"
        git.git(worktree.root, "config", "--file", str(worktree.private_git / "config"), "--", name, value)


def _real_head(worktree: Worktree, commit: str | None) -> bytes:
    """Return the text of the real worktree's HEAD. git is asked, since a repository may keep its refs in a table."""
    branch = git.run(worktree.path, "symbolic-ref", "--quiet", "HEAD").stdout
    if branch:
        return b"ref: " + branch
    if commit is None:
        raise git.GitError(f"git finds no commit in {worktree.path}. See whether `git status` works there.")
    return f"{commit}\n".encode()


def catch_up(worktree: Worktree) -> None:
    """Show the private repository the user's new commits. The agent's branches and stash stay as they are."""
    if worktree.seal or not (worktree.own_folder / _POINTER).exists():
        return
    own, shared = git_paths.git_folders(worktree.path)
    alternates = bytes(shared / "objects") + b"\n"
    if os.fsencode(_text_of(worktree.private_git, "objects/info/alternates")) != alternates.strip():
        # It is new, or the user's repository has moved.
        included = [*git_paths.included_for_its_place(worktree.root), shared / "config", own / "config.worktree"]
        _write(worktree, "config", _config(worktree, included))
        encryption.lend_keys(worktree.root, worktree.private_git)
        _write(worktree, "objects/info/alternates", alternates)
    if (shared / "shallow").is_file():
        _write(worktree, "shallow", (shared / "shallow").read_bytes())
    _share_refs(worktree)
    _follow_real_head(worktree, own)


def _config(worktree: Worktree, included: list[Path]) -> bytes:
    """Return the private repository's config, which includes the user's."""
    object_format = object_store.object_format_of(worktree.objects)
    lines = ["[include]", *(f"path = {git.quoted(path)}" for path in included)]
    lines += ["[core]", "repositoryformatversion = 1", "bare = false"]
    lines += ["splitIndex = false"]  # We read and copy its index as one file.
    lines += ["[gc]", "auto = 0"]
    lines += ["[extensions]", f"objectformat = {object_format}", ""]
    return os.fsencode("\n".join(lines))


def _share_refs(worktree: Worktree) -> None:
    """Update the copies of the user's refs. One that the agent has made, moved or deleted stays as it left it."""
    listing = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    users_text = git.git(worktree.root, *listing)
    users = _parse_refs(users_text)
    refs = _parse_refs(_text_of(worktree.private_git, "packed-refs"))
    record = worktree.own_folder / _SHARED_REFS
    if record.exists():
        given = _parse_refs(os.fsdecode(record.read_bytes()))
    else:  # An earlier release made it, and kept no such note.
        given = {name: commit for name, commit in refs.items() if name in users}
    checked_out = _text_of(worktree.private_git, "HEAD").removeprefix("ref: ")
    for name in given.keys() | users.keys():
        # Moving the branch that the agent is on would leave its files and its index behind.
        is_untouched = refs.get(name) == given.get(name) and not (name == checked_out and name in refs)
        if is_untouched and name in users:
            refs[name] = users[name]
        elif is_untouched:
            del refs[name]
    packed = "".join(f"{commit} {name}\n" for name, commit in sorted(refs.items()))
    _write(worktree, "packed-refs", os.fsencode(packed))
    if checked_out in given:
        users_text += f"\n{given[checked_out]} {checked_out}"  # So that it is moved once the agent has left it.
    record.write_bytes(os.fsencode(users_text))


def _parse_refs(text: str) -> dict[str, str]:
    refs = {}
    for line in text.split("\n"):
        commit, _, name = line.partition(" ")
        if _COMMIT.fullmatch(commit):
            refs[name] = commit
    return refs


def _follow_real_head(worktree: Worktree, own_git_folder: Path) -> None:
    """Go to the commit that the user has made or checked out in the worktree, between two turns."""
    record = worktree.own_folder / _SHARED_HEAD
    agreed = record.read_text()
    real_head = git.resolve(worktree.path, "HEAD")
    if real_head is None or real_head == agreed:
        return
    agents_head = _head_of(worktree.private_git)
    branch = _text_of(worktree.private_git, "HEAD").removeprefix("ref: ")
    is_on_branch = _is_branch_name(worktree, branch)
    builds_on_it = git.run(worktree.root, "merge-base", "--is-ancestor", agreed, real_head).returncode == 0
    only_moves_forward = agents_head == agreed and builds_on_it
    if is_on_branch and only_moves_forward:
        _write(worktree, branch, f"{real_head}\n".encode())
    else:
        if agents_head not in (None, real_head) and not is_on_branch and not only_moves_forward:
            # Nothing else leads to the agent's last commit.
            _write(worktree, f"refs/heads/earlier-{str(agents_head)[:12]}", f"{agents_head}\n".encode())
        _write(worktree, "HEAD", f"{real_head}\n".encode())
    _write(worktree, "index", (own_git_folder / "index").read_bytes())
    record.write_text(real_head)


def _is_branch_name(worktree: Worktree, name: str) -> bool:
    return name.startswith("refs/heads/") and git.run(worktree.root, "check-ref-format", name).returncode == 0


def _write(worktree: Worktree, name: str, content: bytes) -> None:
    """Replace a file of the private repository, whatever the agent has put at its path."""
    draft = worktree.own_folder / ".private-git-draft"
    draft.write_bytes(content)
    trees.make_room(worktree.private_git, name)
    draft.replace(worktree.private_git / name)


def _text_of(private: Path, name: str) -> str:
    """Return a file's text, which is empty for anything but a plain file of the repository's own."""
    path = Path(os.path.realpath(private / name))
    with contextlib.suppress(OSError):
        if path.is_relative_to(os.path.realpath(private)) and path.is_file() and path.stat().st_size < _MAX_REFS_BYTES:
            return os.fsdecode(path.read_bytes()).strip()
    return ""


def _head_of(private: Path) -> str | None:
    """Return the commit that the private repository is at, if it has one."""
    head = _text_of(private, "HEAD")
    if head.startswith("ref: ") and head.isprintable():
        name = head.removeprefix("ref: ")
        head = _text_of(private, name) or _parse_refs(_text_of(private, "packed-refs")).get(name, "")
    if _COMMIT.fullmatch(head):
        return head
    return None


def latest_commit(worktree: Worktree) -> str | None:
    """Return the commit that a worktree is at: the agent's, unless the user has made one there since its last turn."""
    real_head = None
    if worktree.put_away:
        real_head = worktree.put_away.head or None
    elif worktree.has_folder():
        real_head = git.resolve(worktree.path, "HEAD")
    if not (worktree.own_folder / _POINTER).exists():
        return real_head
    if real_head in (None, (worktree.own_folder / _SHARED_HEAD).read_text()):
        return _head_of(worktree.private_git)
    return real_head


def heads_if_ahead(worktree: Worktree, real_head: str | None) -> list[str]:
    """Return the commit that the agent is merging, if any, and the one that it is at. git may borrow their objects.

    There are none if the real worktree has moved since the agent last worked, or if its objects are not plain files.
    """
    record = worktree.own_folder / _SHARED_HEAD
    if not (worktree.own_folder / _POINTER).exists() or record.read_text() != (real_head or ""):
        return []
    private = worktree.private_git
    candidates = [_text_of(private, "MERGE_HEAD").partition("\n")[0], _head_of(private) or ""]
    heads = [commit for commit in candidates if _COMMIT.fullmatch(commit)]
    if heads == [real_head] or not _has_plain_objects(worktree):
        return []
    return heads


def lending_variables(worktree: Worktree) -> dict[str, str]:
    """Return the variables with which git, run in the user's checkout, also finds the agent's objects if it may."""
    if not _has_plain_objects(worktree):
        return {}
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": git.quoted(worktree.private_git / "objects")}


def _has_plain_objects(worktree: Worktree) -> bool:
    """Say whether the private objects hold no link or pipe, and borrow from the user's repository alone."""
    objects = worktree.private_git / "objects"
    for path in (objects, *objects.rglob("*")):
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            return False
    _, shared = git_paths.git_folders(worktree.root)  # The worktree's own folder may have been put away.
    return _text_of(worktree.private_git, "objects/info/alternates") == str(shared / "objects")


def save_position(worktree: Worktree) -> None:
    """Note the agent's HEAD and index, so that an update which is taken back leaves its commits where they were."""
    position = worktree.own_folder / _POSITION
    delete_folder(position)
    if not (worktree.own_folder / _POINTER).exists():
        return
    position.mkdir()
    shutil.copy2(worktree.own_folder / _SHARED_HEAD, position / _SHARED_HEAD)
    (position / "HEAD").write_bytes(os.fsencode(_text_of(worktree.private_git, "HEAD")))
    (position / "commit").write_text(_head_of(worktree.private_git) or "")
    index = worktree.private_git / "index"
    if index.is_file() and not index.is_symlink():
        shutil.copy2(index, position / "index")


def restore_position(worktree: Worktree) -> None:
    """Put the agent's HEAD and index back as `save_position` found them."""
    position = worktree.own_folder / _POSITION
    if not (position.exists() and (worktree.own_folder / _POINTER).exists()):
        return
    head = os.fsdecode((position / "HEAD").read_bytes())
    commit = (position / "commit").read_text()
    branch = head.removeprefix("ref: ")
    if commit and _is_branch_name(worktree, branch):
        _write(worktree, branch, f"{commit}\n".encode())
    _write(worktree, "HEAD", os.fsencode(f"{head}\n"))
    if (position / "index").exists():
        _write(worktree, "index", (position / "index").read_bytes())
    shutil.copy2(position / _SHARED_HEAD, worktree.own_folder / _SHARED_HEAD)


def staged_paths(worktree: Worktree) -> list[str]:
    """Return the paths in the agent's index. Only that shows which ignored files it has added by force."""
    index = worktree.private_git / "index"
    if index.is_symlink() or not index.is_file():
        return []
    listed = git.run(worktree.path, "ls-files", "-z", "--cached", "--sparse", env={"GIT_INDEX_FILE": str(index)})
    return [path for path in os.fsdecode(listed.stdout).split("\0") if path and not path.endswith("/")]


def set_aside_if_orphaned(worktree: Worktree) -> list[str]:
    """Move the private repository away if the user has pruned the history that it borrows. Return a note if so."""
    if not (worktree.own_folder / _POINTER).exists():
        return []
    agreed = (worktree.own_folder / _SHARED_HEAD).read_text()
    if not agreed or git.resolve(worktree.root, agreed):
        return []
    (worktree.own_folder / _POINTER).unlink()
    set_aside = worktree.private_git.rename(f"{worktree.private_git}-{os.urandom(4).hex()}")
    return [
        "The agent's commits build on history that has been pruned, so their changes are uncommitted now. "
        f"What is left of them is in {set_aside}."
    ]


def drop_if_unused(worktree: Worktree) -> None:
    """Delete the private repository if the agent has stored nothing in it. It is made again when it is needed."""
    private = worktree.private_git
    if not (worktree.own_folder / _POINTER).exists():
        return
    alternates = private / "objects/info/alternates"
    stored = [path for folder in ("objects", "refs") for path in (private / folder).rglob("*") if path.is_file()]
    has_left_its_commit = _head_of(private) != ((worktree.own_folder / _SHARED_HEAD).read_text() or None)
    if has_left_its_commit or stored not in ([], [alternates]):
        return
    (worktree.own_folder / _POINTER).unlink()
    delete_folder(private)
