"""This module reaches GitHub and GitHub Enterprise through `gh api`."""

import re
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from msgspec import Struct

from ..model.errors import UsageError
from ..model.issues import Issue
from ..model.pull_requests import ChecksState, PullRequest, PullRequestState, ReviewState
from .forge import FailedCheck, Forge, Proposal, PullRequestReport, ReviewComment, web_address

Node = TypeVar("Node")

# Only GraphQL says whether a thread is resolved, and it gives everything in one call.
REPORT_QUERY = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      url state isDraft body headRefOid reviewDecision
      commits(last: 1) { nodes { commit { statusCheckRollup { state contexts(first: 100) { nodes {
        ... on CheckRun { databaseId name conclusion title summary checkSuite { app { slug } } }
        ... on StatusContext { context state description }
      } } } } } }
      latestReviews(first: 100) { nodes { id state body author { __typename login } } }
      comments(last: 100) { nodes { id body isMinimized author { __typename login } } }
      reviewThreads(last: 100) { nodes {
        isResolved path line startLine diffSide
        comments(first: 50) { nodes { id state body isMinimized author { __typename login } } }
      } }
    }
  }
}
"""
_STATES: dict[str, PullRequestState] = {"MERGED": "merged", "CLOSED": "closed"}
_FAILURES = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE", "ACTION_REQUIRED", "CANCELLED")
_TIME_STAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_ERROR_LINE = re.compile(r"^##\[error\].*", re.MULTILINE)


# The answers of the REST API.


class _Pull(Struct):
    number: int
    html_url: str
    draft: bool = False


class _User(Struct, rename={"kind": "__typename"}):
    login: str
    kind: str = "User"


class _Issue(Struct):
    html_url: str
    title: str
    body: str | None = None
    pull_request: dict[str, object] | None = None


class _IssueComment(Struct):
    body: str | None = None
    user: _User | None = None


# The answer to the query.


class _List(Struct, Generic[Node]):
    nodes: list[Node | None]

    @property
    def items(self) -> list[Node]:
        """Return the nodes that the user may see. The others are null."""
        return [node for node in self.nodes if node is not None]


class _Remark(Struct, rename="camel"):
    """This is a comment or a review. The state of the user's own unsent ones is PENDING."""

    id: str
    body: str
    author: _User | None = None
    state: str = ""
    is_minimized: bool = False

    @property
    def is_to_be_read(self) -> bool:
        return bool(self.body.strip()) and not self.is_minimized and self.state not in ("PENDING", "DISMISSED")

    def as_comment(self) -> ReviewComment:
        return ReviewComment(self.id, _name_of(self.author), self.body)


class _Thread(Struct, rename="camel"):
    is_resolved: bool
    path: str
    diff_side: str
    comments: _List[_Remark]
    line: int | None = None  # It is null once the lines have changed.
    start_line: int | None = None


class _App(Struct):
    slug: str


class _Suite(Struct):
    app: _App | None = None


class _Check(Struct, rename="camel"):
    """This is a check run, which has a name and a conclusion, or else a commit status with a context and a state."""

    database_id: int | None = None
    name: str = ""
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = None
    check_suite: _Suite | None = None
    context: str = ""
    state: str | None = None
    description: str | None = None


class _Rollup(Struct):
    state: str
    contexts: _List[_Check]


class _Commit(Struct, rename="camel"):
    status_check_rollup: _Rollup | None = None


class _PullCommit(Struct):
    commit: _Commit


class _Details(Struct, rename="camel"):
    url: str
    state: str
    is_draft: bool
    body: str
    head_ref_oid: str
    commits: _List[_PullCommit]
    comments: _List[_Remark]
    review_threads: _List[_Thread]
    latest_reviews: _List[_Remark] | None = None
    review_decision: str | None = None


class _Repository(Struct, rename="camel"):
    pull_request: _Details


class _Data(Struct):
    repository: _Repository


class _Answer(Struct):
    data: _Data


class GitHub(Forge):
    NAME = "github"
    TOOL = "gh"
    PUBLIC_HOST = "github.com"

    @property
    def _address(self) -> str:
        return f"repos/{self.repository.path}"

    async def find_open(self, proposal: Proposal) -> int | None:
        query = urlencode({"state": "open", "head": _head(proposal), "base": proposal.base_branch})
        pulls = await self._api(list[_Pull], f"{self._address}/pulls?{query}")
        return pulls[0].number if pulls else None

    async def open(self, proposal: Proposal, title: str, body: str, *, is_draft: bool) -> PullRequest:
        fields = {
            "title": title,
            "body": body,
            "head": _head(proposal),
            "base": proposal.base_branch,
            "draft": is_draft,
        }
        if proposal.source != self.repository:
            fields["head_repo"] = proposal.source.path  # An organisation may hold both the fork and its origin.
        pull = await self._api(_Pull, f"{self._address}/pulls", "POST", fields)
        return PullRequest(number=pull.number, url=web_address(pull.html_url), is_draft=pull.draft)

    async def edit(self, pull_request: PullRequest, title: str | None, body: str | None) -> None:
        fields = {name: text for name, text in {"title": title, "body": body}.items() if text is not None}
        await self._request(f"{self._address}/pulls/{pull_request.number}", "PATCH", fields)

    async def report(self, number: int) -> PullRequestReport:
        owner, _, name = self.repository.path.partition("/")
        query = {"query": REPORT_QUERY, "variables": {"owner": owner, "name": name, "number": number}}
        answer = await self._api(_Answer, "graphql", "POST", query)
        details = answer.data.repository.pull_request
        rollup = next((each.commit.status_check_rollup for each in details.commits.items), None)
        reviews = details.latest_reviews.items if details.latest_reviews else []
        failed = _failed_checks(rollup)
        pull_request = PullRequest(
            number=number,
            url=web_address(details.url),
            state=_STATES.get(details.state, "open"),
            is_draft=details.is_draft,
            checks=_checks_state(rollup, failed),
            review=_review_state(details.review_decision, reviews),
        )
        return PullRequestReport(pull_request, details.head_ref_oid, details.body, failed, _comments(details, reviews))

    async def log(self, job: str) -> str:
        body = await self._request(f"{self._address}/actions/jobs/{job}/logs")
        log = _TIME_STAMP.sub("", body.decode(errors="replace"))
        # After the last error comes only the runner's own cleaning up.
        ends_of_errors = [error.end() for error in _ERROR_LINE.finditer(log)]
        return log[: max(ends_of_errors, default=len(log))]

    async def issue(self, number: int) -> Issue:
        address = f"{self._address}/issues/{number}"
        issue = await self._api(_Issue, address)
        if issue.pull_request is not None:
            raise UsageError(f"#{number} of {self.repository} is a pull request, and no issue.")
        comments = await self._api(list[_IssueComment], f"{address}/comments?per_page=100")
        said = [(_name_of(each.user), each.body) for each in comments if each.body]
        return Issue(number, web_address(issue.html_url), issue.title, issue.body or "", said)

    def page_for_opening(self, proposal: Proposal) -> str:
        head = proposal.branch
        if proposal.source != self.repository:
            head = _head(proposal)
        return f"https://{self.repository}/compare/{quote(proposal.base_branch)}...{quote(head, safe='/:')}?expand=1"


def _head(proposal: Proposal) -> str:
    owner, _, _ = proposal.source.path.partition("/")
    return f"{owner}:{proposal.branch}"


def _name_of(user: _User | None) -> str:
    return user.login if user else "a deleted user"


def _failed_checks(rollup: _Rollup | None) -> list[FailedCheck]:
    if rollup is None:
        return []
    failed = []
    for check in rollup.contexts.items:
        if (check.conclusion or check.state) not in _FAILURES:
            continue
        job = None
        app = check.check_suite.app if check.check_suite else None
        if app and app.slug == "github-actions" and check.database_id:
            job = str(check.database_id)  # Other services keep their logs on their own sites.
        summary = "\n".join(filter(None, [check.title, check.summary, check.description]))
        failed.append(FailedCheck(check.name or check.context, summary, job))
    return failed


def _checks_state(rollup: _Rollup | None, failed: list[FailedCheck]) -> ChecksState | None:
    if rollup is None:
        return None
    if failed or rollup.state in _FAILURES:
        return "failed"
    if rollup.state == "SUCCESS":
        return "passed"
    return "pending"


def _review_state(decision: str | None, reviews: list[_Remark]) -> ReviewState | None:
    """Return the state of the review. GitHub decides only where the branch's rules ask for one."""
    verdicts = {review.state for review in reviews}
    if decision == "CHANGES_REQUESTED" or "CHANGES_REQUESTED" in verdicts:
        return "changes_requested"
    if decision == "REVIEW_REQUIRED":
        return "review_required"
    if decision == "APPROVED" or "APPROVED" in verdicts:
        return "approved"
    return None


def _comments(details: _Details, reviews: list[_Remark]) -> list[ReviewComment]:
    """Return what may need a change. That leaves out approvals, and what bots post in the conversation."""
    general = [review for review in reviews if review.state != "APPROVED"]
    general += [each for each in details.comments.items if not (each.author and each.author.kind == "Bot")]
    comments = [each.as_comment() for each in general if each.is_to_be_read]
    for thread in details.review_threads.items:
        if thread.is_resolved:
            continue
        for remark in thread.comments.items:
            if not remark.is_to_be_read:
                continue
            comment = remark.as_comment()._replace(path=thread.path)
            if thread.line:
                comment = comment._replace(first=min(thread.start_line or thread.line, thread.line), last=thread.line)
            if thread.diff_side == "LEFT":
                comment = comment._replace(side="old")
            comments.append(comment)
    return comments
