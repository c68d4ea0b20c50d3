"""`loopwatch serve`."""

from typing import Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli.common import Mode


def serve(
    stdio: Annotated[bool, typer.Option("--stdio", help="Talk on stdin and stdout.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every action.")] = False,
) -> None:
    """Answer a loopwatch on another machine. It runs this for you, through ssh."""
    from loopwatch.client.ssh.server import serve_on_stdio

    if not stdio:
        raise BadInput(
            "`serve` needs --stdio, and opens no port. To watch this machine from another, "
            "run `loopwatch --host NAME` there."
        )
    serve_on_stdio(read_only=read_only or Mode.read_only)
