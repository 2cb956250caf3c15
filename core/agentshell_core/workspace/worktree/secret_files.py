"""Telling which of the user's untracked files look like secrets. A worktree gets those only if they are listed."""

import fnmatch
import os
import re
import stat

from ..git import git

_SECRET_NAMES = (
    *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars", ".secrets", "*.secret", "*.secrets"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".git-credentials", ".htpasswd", ".vault-token"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "kubeconfig", "*.kubeconfig"),
    *("*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.backup", "auth.json", "service[-_]account*.json"),
)
# Such a word marks a secret in the name of a file of data, and not in that of source code or of a document.
_NAMED_AS_SECRET = re.compile(
    r"(.*[._-])?(secrets?|credentials?|passwords?|api[_-]?keys?)([._-].*)?\.(json|ya?ml|toml|ini|cfg|conf|txt|csv)"
    r"|\.?(secrets?|credentials?|passwords?|token|api[_-]?keys?)|\.?token\.(json|txt)"
)
_TEMPLATE = re.compile(r".*[._-](example|sample|template|dist|defaults|pub)(\.\w+)?")
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube", ".secrets"}
_SECRET_NAME = re.compile("|".join(fnmatch.translate(pattern) for pattern in _SECRET_NAMES))
_PRIVATE_KEY = re.compile(rb'(\A\s*|"private_key":\s*")-----BEGIN [A-Z ]*PRIVATE KEY')
_BYTES_INSPECTED = 1024


def looks_secret(root: str, path: str) -> bool:
    """Say whether a file looks like a secret, by its name or because it holds a private key."""
    *folders, name = path.lower().split("/")
    if not _SECRET_FOLDERS.isdisjoint(folders):
        return True
    is_named_so = _SECRET_NAME.match(name) or _NAMED_AS_SECRET.fullmatch(name)
    if is_named_so and not _TEMPLATE.fullmatch(name):
        return True
    return _holds_private_key(os.path.join(root, path))


def _holds_private_key(path: str) -> bool:
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return False
        with open(path, "rb") as file:
            return bool(_PRIVATE_KEY.search(file.read(_BYTES_INSPECTED)))
    except OSError:
        return False


def untracked_paths(root: str, submodules: list[str]) -> list[str]:
    """List what is neither tracked nor ignored, in submodules too. A nested repository ends with a slash."""
    found = []
    for prefix in ("", *(f"{each}/" for each in submodules)):
        names = git.fields(os.path.join(root, prefix), "ls-files", "-z", "--others", "--exclude-standard")
        found += [prefix + name for name in names]
    return found
