"""This module reaches GitLab through `glab api`. What it calls a merge request is a pull request elsewhere."""

import re
from urllib.parse import quote, urlencode

from msgspec import Struct

from ..model.issues import Issue
from ..model.pull_requests import ChecksState, PullRequest, PullRequestState, Repository, ReviewState
from .forge import FailedCheck, Forge, Proposal, PullRequestReport, ReviewComment, web_address

_STATES: dict[str, PullRequestState] = {"merged": "merged", "closed": "closed"}
_ENDED_PIPELINES: dict[str, ChecksState | None] = {
    "success": "passed",
    "failed": "failed",
    "canceled": "failed",
    "skipped": None,
}
_REVIEW_STATES: dict[str, ReviewState] = {"requested_changes": "changes_requested", "not_approved": "review_required"}
_DRAFT = "Draft: "  # GitLab knows a draft by this start of its title.
_PAGE_SIZE = 100
_MAX_PAGES = 10
_SECTION_MARK = re.compile(r"section_(?:start|end):\d+:\S+\r|\x1b\[0K")


class _Project(Struct):
    id: int


class _Pipeline(Struct):
    id: int
    project_id: int  # That of a fork runs in the fork.
    status: str


class _MergeRequest(Struct):
    iid: int
    web_url: str
    state: str
    source_project_id: int | None = None
    draft: bool = False
    sha: str | None = None
    description: str | None = None
    detailed_merge_status: str = ""
    head_pipeline: _Pipeline | None = None


class _Approvals(Struct):
    approved_by: list[object] = []


class _Job(Struct):
    id: int
    name: str
    allow_failure: bool = False
    failure_reason: str | None = None


class _User(Struct):
    username: str


class _Position(Struct):
    head_sha: str | None = None
    old_path: str | None = None
    new_path: str | None = None
    old_line: int | None = None
    new_line: int | None = None


class _Note(Struct):
    id: int
    body: str
    author: _User
    system: bool = False  # GitLab wrote it, to record an event.
    resolved: bool | None = None
    position: _Position | None = None


class _Discussion(Struct):
    notes: list[_Note]


class _Issue(Struct):
    web_url: str
    title: str
    description: str | None = None


class GitLab(Forge):
    NAME = "gitlab"
    TOOL = "glab"
    PUBLIC_HOST = "gitlab.com"

    @property
    def _address(self) -> str:
        return _address_of(self.repository)

    async def _id_of(self, repository: Repository) -> int:
        project = await self._api(_Project, _address_of(repository))
        return project.id

    async def find_open(self, proposal: Proposal) -> int | None:
        query = urlencode({"state": "opened", "source_branch": proposal.branch, "target_branch": proposal.base_branch})
        found = await self._api(list[_MergeRequest], f"{self._address}/merge_requests?{query}")
        if not found:
            return None
        source = await self._id_of(proposal.source)  # Somebody else's fork may have a branch of the same name.
        return next((each.iid for each in found if each.source_project_id == source), None)

    async def open(self, proposal: Proposal, title: str, body: str, *, is_draft: bool) -> PullRequest:
        if is_draft:
            title = _DRAFT + title
        fields: dict[str, object] = {
            "title": title,
            "description": body,
            "source_branch": proposal.branch,
            "target_branch": proposal.base_branch,
            "target_project_id": await self._id_of(self.repository),
        }
        opened = await self._api(_MergeRequest, f"{_address_of(proposal.source)}/merge_requests", "POST", fields)
        return PullRequest(number=opened.iid, url=web_address(opened.web_url), is_draft=opened.draft)

    async def edit(self, pull_request: PullRequest, title: str | None, body: str | None) -> None:
        if title is not None and pull_request.is_draft:
            title = _DRAFT + title.removeprefix(_DRAFT)
        fields = {name: text for name, text in {"title": title, "description": body}.items() if text is not None}
        await self._request(f"{self._address}/merge_requests/{pull_request.number}", "PUT", fields)

    async def report(self, number: int) -> PullRequestReport:
        address = f"{self._address}/merge_requests/{number}"
        request = await self._api(_MergeRequest, address)
        pipeline = request.head_pipeline
        checks = None
        failed = []
        if pipeline:
            checks = _ENDED_PIPELINES.get(pipeline.status, "pending")
            failed = await self._failed_checks(pipeline)
        if failed:
            checks = "failed"
        pull_request = PullRequest(
            number=number,
            url=web_address(request.web_url),
            state=_STATES.get(request.state, "open"),
            is_draft=request.draft,
            checks=checks,
            review=await self._review_state(address, request),
        )
        head = request.sha or ""
        comments = [_as_comment(note, head) for note in await self._notes(address) if not note.resolved]
        return PullRequestReport(pull_request, head, request.description or "", failed, comments)

    async def _failed_checks(self, pipeline: _Pipeline) -> list[FailedCheck]:
        if pipeline.status == "success":
            return []
        project = f"projects/{pipeline.project_id}"
        query = urlencode({"scope[]": "failed", "per_page": _PAGE_SIZE})
        jobs = await self._api(list[_Job], f"{project}/pipelines/{pipeline.id}/jobs?{query}")
        return [
            FailedCheck(job.name, job.failure_reason or "", f"{project}/jobs/{job.id}")
            for job in jobs
            if not job.allow_failure
        ]

    async def _review_state(self, address: str, request: _MergeRequest) -> ReviewState | None:
        if request.detailed_merge_status in _REVIEW_STATES:
            return _REVIEW_STATES[request.detailed_merge_status]
        approvals = await self._api(_Approvals, f"{address}/approvals")
        return "approved" if approvals.approved_by else None

    async def _notes(self, address: str) -> list[_Note]:
        """Return what people have written on a merge request or an issue."""
        notes = []
        for page in range(1, _MAX_PAGES + 1):
            discussions = await self._api(list[_Discussion], f"{address}/discussions?per_page={_PAGE_SIZE}&page={page}")
            notes += [note for discussion in discussions for note in discussion.notes if not note.system]
            if len(discussions) < _PAGE_SIZE:
                break
        return notes

    async def log(self, job: str) -> str:
        body = await self._request(f"{job}/trace")
        return _SECTION_MARK.sub("", body.decode(errors="replace"))

    async def issue(self, number: int) -> Issue:
        address = f"{self._address}/issues/{number}"
        issue = await self._api(_Issue, address)
        said = [(note.author.username, note.body) for note in await self._notes(address)]
        return Issue(number, web_address(issue.web_url), issue.title, issue.description or "", said)

    def page_for_opening(self, proposal: Proposal) -> str:
        branches = {
            "merge_request[source_branch]": proposal.branch,
            "merge_request[target_branch]": proposal.base_branch,
        }
        return f"https://{proposal.source}/-/merge_requests/new?{urlencode(branches)}"


def _address_of(repository: Repository) -> str:
    return f"projects/{quote(repository.path, safe='')}"


def _as_comment(note: _Note, head: str) -> ReviewComment:
    comment = ReviewComment(str(note.id), note.author.username, note.body)
    position = note.position
    if position is None:
        return comment
    comment = comment._replace(path=position.new_path or position.old_path)
    if position.head_sha != head:  # Its lines have changed since. GitLab moves the others along with each push.
        return comment
    if position.new_line:
        return comment._replace(first=position.new_line, last=position.new_line)
    return comment._replace(side="old", first=position.old_line, last=position.old_line)
