"""A stand-in for the APIs of GitHub and GitLab on loopback, for the real `gh` and `glab` to talk to.

It follows the forges' API references, and knows only what agentshell asks for. Its repositories are bare ones on disk.
The tools reach it as their proxy, so whatever they send to any other host also ends here, and is noted in `strays`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

TOKEN = "token-of-the-stand-in"
# `gh` speaks plain HTTP to this one host name, which GitHub keeps for development.
HOSTS = {"gh": "github.localhost", "glab": "gitlab.localhost"}
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_GIT = shutil.which("git")
_PROGRAMS = {
    "gh": os.environ.get("AGENT_LAB_GH") or shutil.which("gh", path=_SYSTEM_PATH),
    "glab": os.environ.get("AGENT_LAB_GLAB") or shutil.which("glab", path=_SYSTEM_PATH),
}


def is_installed(tool):
    return _PROGRAMS[tool] is not None


class Refusal(Exception):
    def __init__(self, status, message):
        self.status = status
        self.message = message


@dataclass
class Remark:
    """A reviewer's comment. Without a path it is about the whole pull request."""

    text: str
    path: str | None = None
    line: int | None = None
    is_on_old_side: bool = False
    is_resolved: bool = False


@dataclass
class Pull:
    """A pull request. `checks` maps a commit to its failing logs by the check's name, so no log means a pass."""

    number: int
    repository: str
    source: str
    branch: str
    base: str
    title: str
    body: str
    is_draft: bool
    state: str = "open"
    review: str | None = None
    checks: dict = field(default_factory=dict)
    remarks: list = field(default_factory=list)


class StandIn:
    """Serves one tool within a `with` block. A test plays the reviewers and the CI by changing `pulls` and `issues`."""

    def __init__(self, tool, folder):
        self.tool = tool
        self.host = HOSTS[tool]
        self.folder = folder
        self.repositories = []
        self.pulls = []
        self.issues = {}  # Each number has a title, a body and a list of comments.
        self.refusal_to_open = None
        self.has_revoked_token = False
        self.strays = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    # Setting it up.

    def install(self, bin_folder):
        """Put the tool on a test's PATH, signed in, with a home of its own and no way past this server."""
        home = self.folder / "tool-home"
        proxy = f"http://127.0.0.1:{self._server.server_port}"
        variables = {
            "HOME": home,
            "PATH": _SYSTEM_PATH,
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "GH_CONFIG_DIR": home,
            "GH_NO_UPDATE_NOTIFIER": 1,
            "GH_TELEMETRY": "false",
            "GLAB_CONFIG_DIR": home,
            "GLAB_CHECK_UPDATE": "false",
            "GLAB_SEND_TELEMETRY": "false",
            "GITLAB_HOST": self.host,
            "DO_NOT_TRACK": 1,
        }
        command = [
            "/usr/bin/env",
            "-i",
            *(f"{name}={value}" for name, value in variables.items()),
            _PROGRAMS[self.tool],
        ]
        wrapper = Path(bin_folder, self.tool)
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        wrapper.chmod(0o755)
        home.mkdir(parents=True)
        self.sign_in(TOKEN)

    def sign_in(self, token):
        """Write the tool's settings. With no token, it is signed out."""
        if self.tool == "gh":
            name = "hosts.yml"
            text = f"{self.host}:\n  user: me\n  oauth_token: {token}\n" if token else ""
        else:
            name = "config.yml"
            text = f"check_update: false\ntelemetry: false\nhost: {self.host}\n"
            text += f"hosts:\n  {self.host}:\n    api_protocol: http\n    token: {token or ''}\n"
        path = self.folder / "tool-home" / name
        path.write_text(text)
        path.chmod(0o600)

    def add_remote(self, checkout, name, repository):
        """Make an empty repository, and a remote whose address is the forge's while git is led to the folder."""
        self.repositories.append(repository)
        address = f"https://{self.host}/{repository}.git"
        _git(self.folder, "init", "-q", "--bare", "--initial-branch=main", self.bare(repository))
        _git(checkout, "remote", "add", name, address)
        _git(checkout, "config", f"url.{self.bare(repository)}.insteadOf", address)

    def bare(self, repository="acme/app"):
        return self.folder / f"{repository}.git"

    def head(self, pull):
        """Return the commit at the tip of a pull request's branch, or None if there is no such branch."""
        return (
            _git(self.bare(pull.source), "for-each-ref", "--format=%(objectname)", f"refs/heads/{pull.branch}") or None
        )

    def finish_checks(self, pull, **failing_logs):
        """Have the checks end on the branch's present commit."""
        pull.checks[self.head(pull)] = failing_logs

    # What both APIs do.

    def open_pull(self, repository, source, branch, base, title, body, is_draft):
        pull = Pull(len(self.pulls) + 1, repository, source, branch, base, title, body, is_draft)
        if self.refusal_to_open:
            raise Refusal(422, self.refusal_to_open)
        if not title or self.head(pull) is None:
            raise Refusal(422, "Validation Failed")
        if self.open_pulls(repository, branch):
            raise Refusal(422, "A pull request already exists")
        self.pulls.append(pull)
        return pull

    def open_pulls(self, repository, branch):
        return [
            each for each in self.pulls if (each.repository, each.branch, each.state) == (repository, branch, "open")
        ]

    def pull(self, repository, number):
        for pull in self.pulls:
            if (pull.repository, pull.number) == (repository, int(number)):
                return pull
        raise Refusal(404, "Not Found")

    def issue(self, repository, number):
        if repository != self.repositories[0] or int(number) not in self.issues:
            raise Refusal(404, "Not Found")
        return self.issues[int(number)]

    def jobs(self, pull):
        """Return the id and the name of each job that has failed on the branch's present commit."""
        names = pull.checks.get(self.head(pull), {})
        return [(pull.number * 100 + index, name) for index, name in enumerate(names)]

    def log(self, job):
        pull = self.pulls[int(job) // 100 - 1]
        return list(pull.checks[self.head(pull)].values())[int(job) % 100]


def _git(folder, *args):
    return subprocess.run([_GIT, "-C", folder, *args], check=True, capture_output=True, text=True).stdout.strip()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.stand_in.strays.append(self.path)
        self.send_error(403)

    def answer(self):
        forge = self.server.stand_in
        address = urlsplit(self.path)
        sent = self._read_body()
        status = 200
        try:
            if address.hostname not in (forge.host, f"api.{forge.host}"):
                forge.strays.append(self.path)
                raise Refusal(403, "This is not that host.")
            credentials = f"{self.headers.get('Authorization')} {self.headers.get('Private-Token')}"
            if TOKEN not in credentials or forge.has_revoked_token:
                raise Refusal(401, "401 Unauthorized")
            if sent and "application/json" not in self.headers.get("Content-Type", ""):
                raise Refusal(415, "The body is not declared as JSON.")
            api = _github if forge.tool == "gh" else _gitlab
            reply = api(forge, self.command, address.path, dict(parse_qsl(address.query)), json.loads(sent or "{}"))
        except Refusal as refusal:
            status = refusal.status
            reply = {"message": refusal.message}
        self._send(status, reply)

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if size == 0:
                return body

    def _send(self, status, reply):
        is_log = isinstance(reply, str)
        body = (reply if is_log else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_log else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-OAuth-Scopes", "repo, read:org")
        self.end_headers()
        self.wfile.write(body)


# GitHub.


def _github(forge, method, path, query, sent):
    if path == "/":
        return {}
    if path == "/graphql":
        if "viewer" in sent["query"]:
            return {"data": {"viewer": {"login": "me"}}}
        given = sent["variables"]
        pull = forge.pull(f"{given['owner']}/{given['name']}", given["number"])
        return {"data": {"repository": {"pullRequest": _github_details(forge, pull)}}}

    found = re.fullmatch(r"/repos/([^/]+/[^/]+)/(.*)", path)
    if found is None:
        raise Refusal(404, "Not Found")
    repository = found[1]
    match method, found[2].split("/"):
        case "GET", ["pulls"]:
            owner, _, branch = query["head"].partition(":")
            pulls = forge.open_pulls(repository, branch)
            return [_github_pull(forge, pull) for pull in pulls if pull.source.startswith(f"{owner}/")]
        case "POST", ["pulls"]:
            owner, _, branch = sent["head"].partition(":")
            source = next(each for each in forge.repositories if each.startswith(f"{owner}/"))
            pull = forge.open_pull(repository, source, branch, sent["base"], sent["title"], sent["body"], sent["draft"])
            return _github_pull(forge, pull)
        case "PATCH", ["pulls", number]:
            pull = forge.pull(repository, number)
            pull.title = sent.get("title", pull.title)
            pull.body = sent.get("body", pull.body)
            return _github_pull(forge, pull)
        case "GET", ["actions", "jobs", job, "logs"]:
            coloured = f"\x1b[31m{forge.log(job)}\x1b[0m"
            lines = [*coloured.split("\n"), "##[error]Process completed with exit code 1.", "Post job cleanup."]
            return "".join(f"2026-01-02T03:04:05.0000000Z {line}\n" for line in lines)
        case "GET", ["issues", number]:
            title, body, _ = forge.issue(repository, number)
            return {"html_url": f"https://{forge.host}/{repository}/issues/{number}", "title": title, "body": body}
        case "GET", ["issues", number, "comments"]:
            _, _, comments = forge.issue(repository, number)
            return [{"body": text, "user": {"login": "reporter"}} for text in comments]
    raise Refusal(404, "Not Found")


def _github_pull(forge, pull):
    url = f"https://{forge.host}/{pull.repository}/pull/{pull.number}"
    return {"number": pull.number, "html_url": url, "draft": pull.is_draft}


def _github_details(forge, pull):
    conversation = []
    threads = []
    for index, remark in enumerate(pull.remarks):
        author = {"__typename": "User", "login": "reviewer"}
        comment = {"id": f"C_{index}", "body": remark.text, "isMinimized": False, "author": author}
        if remark.path is None:
            conversation.append(comment)
            continue
        threads.append(
            {
                "isResolved": remark.is_resolved,
                "path": remark.path,
                "line": remark.line,
                "startLine": None,
                "diffSide": "LEFT" if remark.is_on_old_side else "RIGHT",
                "comments": {"nodes": [comment | {"state": "SUBMITTED"}]},
            }
        )
    reviews = []
    if pull.review:
        reviews.append({"id": "R_1", "state": pull.review.upper(), "body": "", "author": None})
    return {
        "url": _github_pull(forge, pull)["html_url"],
        "state": pull.state.upper(),
        "isDraft": pull.is_draft,
        "body": pull.body.replace("\n", "\r\n"),
        "headRefOid": forge.head(pull) or "0" * 40,
        "reviewDecision": None,
        "commits": {"nodes": [{"commit": {"statusCheckRollup": _github_rollup(forge, pull)}}]},
        "latestReviews": {"nodes": reviews},
        "comments": {"nodes": conversation},
        "reviewThreads": {"nodes": threads},
    }


def _github_rollup(forge, pull):
    if forge.head(pull) not in pull.checks:
        return {"state": "PENDING", "contexts": {"nodes": [{"context": "ci", "state": "PENDING", "description": None}]}}
    suite = {"app": {"slug": "github-actions"}}
    runs = [
        {"databaseId": job, "name": name, "conclusion": "FAILURE", "title": None, "summary": None, "checkSuite": suite}
        for job, name in forge.jobs(pull)
    ]
    return {"state": "FAILURE" if runs else "SUCCESS", "contexts": {"nodes": runs}}


# GitLab.


def _gitlab(forge, method, path, query, sent):
    if path == "/api/v4/user":
        return {"id": 1, "username": "me"}
    found = re.fullmatch(r"/api/v4/projects/([^/]+)/?(.*)", path)
    if found is None:
        raise Refusal(404, "404 Not Found")
    repository = unquote(found[1])
    if repository.isdigit():
        repository = forge.repositories[int(repository)]
    match method, found[2].split("/"):
        case "GET", [""]:
            return {"id": forge.repositories.index(repository)}
        case "GET", ["merge_requests"]:
            return [_gitlab_request(forge, pull) for pull in forge.open_pulls(repository, query["source_branch"])]
        case "POST", ["merge_requests"]:
            target = forge.repositories[sent["target_project_id"]]
            branches = (sent["source_branch"], sent["target_branch"])
            title = sent["title"].removeprefix("Draft: ")
            pull = forge.open_pull(target, repository, *branches, title, sent["description"], title != sent["title"])
            return _gitlab_request(forge, pull)
        case "GET", ["merge_requests", number]:
            return _gitlab_request(forge, forge.pull(repository, number))
        case "PUT", ["merge_requests", number]:
            pull = forge.pull(repository, number)
            pull.body = sent.get("description", pull.body)
            if "title" in sent:
                pull.title = sent["title"].removeprefix("Draft: ")
                pull.is_draft = pull.title != sent["title"]
            return _gitlab_request(forge, pull)
        case "GET", ["merge_requests", number, "approvals"]:
            is_approved = forge.pull(repository, number).review == "approved"
            return {"approved_by": [{"user": {"username": "reviewer"}}] if is_approved else []}
        case "GET", ["merge_requests", number, "discussions"]:
            return _gitlab_discussions(forge, forge.pull(repository, number))
        case "GET", ["pipelines", number, "jobs"]:
            return [{"id": job, "name": name} for job, name in forge.jobs(forge.pulls[int(number) - 1])]
        case "GET", ["jobs", job, "trace"]:
            return f"section_start:1:script\r\x1b[0K\x1b[31m{forge.log(job)}\x1b[0m\n"
        case "GET", ["issues", number]:
            title, body, _ = forge.issue(repository, number)
            url = f"https://{forge.host}/{repository}/-/issues/{number}"
            return {"web_url": url, "title": title, "description": body}
        case "GET", ["issues", number, "discussions"]:
            _, _, comments = forge.issue(repository, number)
            return [{"notes": [{"id": 1, "body": text, "author": {"username": "reporter"}}]} for text in comments]
    raise Refusal(404, "404 Not Found")


def _gitlab_request(forge, pull):
    project = forge.repositories.index(pull.source)
    status = "running"
    if forge.head(pull) in pull.checks:
        status = "failed" if forge.jobs(pull) else "success"
    return {
        "iid": pull.number,
        "web_url": f"https://{forge.host}/{pull.repository}/-/merge_requests/{pull.number}",
        "state": "opened" if pull.state == "open" else pull.state,
        "source_project_id": project,
        "draft": pull.is_draft,
        "sha": forge.head(pull),
        "description": pull.body,
        "detailed_merge_status": "requested_changes" if pull.review == "changes_requested" else "mergeable",
        "head_pipeline": {"id": pull.number, "project_id": project, "status": status},
    }


def _gitlab_discussions(forge, pull):
    author = {"username": "reviewer"}
    notes = [{"id": 999, "body": "added 1 commit", "author": author, "system": True}]
    for index, remark in enumerate(pull.remarks):
        note = {"id": index, "body": remark.text, "author": author, "resolved": remark.is_resolved}
        if remark.path:
            side = "old_line" if remark.is_on_old_side else "new_line"
            note["position"] = {"head_sha": forge.head(pull), "new_path": remark.path, side: remark.line}
        notes.append(note)
    return [{"notes": [note]} for note in notes]
