"""A stand-in for GitHub on loopback, for the real gh and git: its GraphQL API, and git over HTTP.

Both reach it as their proxy, so the remotes can have a host's addresses.
"""

import contextlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOST = "github.localhost"  # For this name, gh uses plain HTTP.


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if address.path.endswith("/graphql"):
            request = json.loads(body)
            answer = json.dumps(self.graphql(request["query"], request.get("variables") or {}))
            self.reply(b"Content-Type: application/json\r\n\r\n" + answer.encode())
            return
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        self.reply(subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout)

    do_POST = do_GET

    def reply(self, headers_and_body):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + headers_and_body)

    def graphql(self, query, variables):
        pulls = self.server.pulls
        if "createPullRequest" in query:
            asked = variables["input"]
            owner, _, branch = asked["headRefName"].rpartition(":")
            head = f"{owner}/shop" if owner else asked["repositoryId"]
            for repository, name in ((head, branch), (asked["repositoryId"], asked["baseRefName"])):
                if not self.server.tip(repository, name):
                    return {"errors": [{"message": f"{repository} has no branch {name}"}]}
            url = f"http://{HOST}/{asked['repositoryId']}/pull/{len(pulls) + 1}"
            owned = {
                "headRepositoryOwner": {"login": head.partition("/")[0]},
                "isCrossRepository": bool(owner),
            }
            pulls.append(asked | owned | {"id": url, "url": url, "headRefName": branch, "state": "OPEN"})
            return {"data": {"createPullRequest": {"pullRequest": {"id": url, "url": url}}}}
        repository = {"defaultBranchRef": {"name": "main"}}
        if "pullRequests(" in query:
            fields = (
                "id",
                "url",
                "state",
                "baseRefName",
                "headRefName",
                "headRepositoryOwner",
                "isCrossRepository",
            )
            nodes = [{field: pull[field] for field in fields} for pull in pulls if pull["state"] == "OPEN"]
            repository["pullRequests"] = {"nodes": nodes}
        elif "owner" in variables:
            owner, name = variables["owner"], variables.get("name") or variables["repo"]
            repository |= {"id": f"{owner}/{name}", "name": name, "owner": {"login": owner}}
        else:
            return {"data": {}}
        return {"data": {"repository": repository}}


class GitHub(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.pulls = root, []
        proxy = f"http://127.0.0.1:{self.server_port}"
        self.env = {"http_proxy": proxy, "https_proxy": proxy, "GH_HOST": HOST, "GH_TOKEN": "dummy-for-gh"}
        self.env |= {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}

    def folder(self, repository):
        return self.root / f"{repository}.git"

    def tip(self, repository, branch):
        argv = ["git", "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        return subprocess.run(
            argv, cwd=self.folder(repository), capture_output=True, text=True
        ).stdout.strip()


@contextlib.contextmanager
def github(root):
    with GitHub(root) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
