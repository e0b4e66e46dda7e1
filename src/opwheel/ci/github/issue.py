"""The one issue in which a scheduled run tells its news, since nobody reads the page of a run that passed."""

from opwheel.ci.github import actions
from opwheel.store.github import GitHub
from opwheel.store.github.api import GitHubError

_LONGEST_BODY = 60_000


def tell(github: GitHub, mark: str, title: str, news: str | None) -> None:
    """With no `news`, the issue is closed. One that a person has closed stays so until the news changes."""
    try:
        _update(github, f"<!-- {mark} -->", title, news)
    except GitHubError as error:
        if error.status not in (403, 410):  # an older workflow's token, or a repository without issues
            raise
        actions.notice(f"no issue could be written: {error}")


def _update(github: GitHub, mark: str, title: str, news: str | None) -> None:
    issues = github.pages("issues", state="all", creator="github-actions[bot]")
    issue = next((each for each in issues if (each["body"] or "").startswith(mark)), None)
    if news is None:
        if issue and issue["state"] == "open":
            github.send("PATCH", issue["url"], json={"state": "closed"})
        return
    fields = {"title": title, "body": f"{mark}\n{news[:_LONGEST_BODY].strip()}"}
    if issue is None:
        github.send("POST", "issues", json=fields)
    elif issue["body"] != fields["body"]:
        github.send("PATCH", issue["url"], json=fields | {"state": "open"})
        github.send("POST", issue["comments_url"], json={"body": f"Updated: {title}."})  # an edit notifies nobody
