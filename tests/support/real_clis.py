"""Runs a command line beside a real agent CLI whose model is the mock, with no way out to a network.

    cli = RealCli("claude", tmp_path)      # Skips the test where that CLI or namespaces are missing.
    outcome = cli.run([sys.executable, "-m", ...], [{"say": "Hello", "usage": {"input": 5}}], cwd=project)
    outcome.code, outcome.stdout, outcome.requests, outcome.tokens, outcome.survivors

The steps are those of `mock_model`. Each run has network and process namespaces and a /tmp of its own, so
nothing outlives it. HOME and LOOPWATCH_HOME last from run to run; the mock starts over.
"""

import ctypes
import fcntl
import functools
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from loopwatch.core.model.usage import Tokens
from tests.support.mock_model import MockServer

ROOT = Path(__file__).parents[2]
PORT = 8099
URL = f"http://127.0.0.1:{PORT}"
# The model to ask for, where the default would not reach the mock or would add requests.
MODELS = {
    "claude": None,
    "codex": None,
    "gemini": "gemini-2.5-pro",
    "opencode": "anthropic/claude-sonnet-4-5",
    "aider": "anthropic/claude-sonnet-4-5",
    "copilot": "claude-sonnet-4-5",
    "pi": "anthropic/claude-sonnet-4-5",
    "qwen": "claude-sonnet-4-5",
}
# These are installed under `node22`, beside the Node that they need. Older releases are under `old`.
NEED_NODE_22 = ("copilot", "pi", "qwen")


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str
    requests: list[dict]  # The mock's log.
    survivors: list[str]  # The command lines of the processes that outlived the command.

    @property
    def tokens(self):
        """The server's own totals, of the replies that it completed."""
        counts = [request["usage"] for request in self.requests if request["complete"]]
        return sum((Tokens(*(c[key] for key in Tokens.__struct_fields__)) for c in counts), Tokens())


def unshare_command():
    user = [] if os.getuid() == 0 else ["--user", "--map-current-user", "--keep-caps"]
    program = shutil.which("unshare") or "unshare"
    return [program, *user, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@functools.cache
def have_namespaces():
    try:
        return subprocess.run([*unshare_command(), "true"], capture_output=True, timeout=30).returncode == 0
    except OSError:
        return False


def _program(name, old):
    variable = "LOOPWATCH_TEST_AIDER" if name == "aider" else "LOOPWATCH_TEST_CLIS"
    if not os.environ.get(variable):
        pytest.skip(f"needs the real {name}: set {variable}")
    given = Path(os.environ[variable]).absolute()
    if name in NEED_NODE_22:
        given /= "node22"
    elif old:
        given /= "old"
    program = given if name == "aider" else given / "node_modules/.bin" / name
    assert program.exists(), f"{variable} is set, but there is no {program}"
    return program


def _node(name, program):
    return program.parents[2] / "node/bin/node" if name in NEED_NODE_22 else shutil.which("node")


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _configure(name, home, subscription):
    """Point the CLI at the mock, with telemetry and updates off."""
    if name == "claude":
        return {
            "CLAUDE_CODE_OAUTH_TOKEN" if subscription else "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": URL,
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
    if name == "codex":
        settings = f'openai_base_url = "{URL}/v1"\ncheck_for_update_on_startup = false\n'
        _write(home / ".codex/config.toml", f"{settings}[analytics]\nenabled = false\n")
        return {"CODEX_API_KEY": "dummy"}
    if name == "gemini":
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        _write(home / ".gemini/settings.json", settings)
        return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": URL}
    if name == "opencode":
        settings = {"provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1"}}}}
        _write(home / ".config/opencode/opencode.json", settings)
        off = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
        return {"ANTHROPIC_API_KEY": "dummy", **off}
    if name == "copilot":
        provider = {"BASE_URL": URL, "TYPE": "anthropic", "API_KEY": "dummy"}
        off = {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false"}
        return {f"COPILOT_PROVIDER_{key}": value for key, value in provider.items()} | off
    if name == "pi":
        _write(home / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": URL}}})
        return {"ANTHROPIC_API_KEY": "dummy", "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    if name == "qwen":
        settings = {
            "security": {"auth": {"selectedType": "anthropic"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        _write(home / ".qwen/settings.json", settings)
        return {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": URL, "ANTHROPIC_MODEL": MODELS[name]}
    _write(home / ".aider/caches/model_prices_and_context_window.json", {"none": {}})  # Or it fetches one.
    return {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_API_BASE": URL, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


class RealCli:
    def __init__(self, name, scratch, *, subscription=False, old=False):
        self.program = _program(name, old)
        if not have_namespaces():
            pytest.skip("needs Linux namespaces, to keep a real agent CLI off the network")
        self.name, self.model = name, MODELS[name]
        self.folder = scratch / f"real-{name}"
        self.home = self.folder / "home"
        programs = self.folder / "bin"
        programs.mkdir(parents=True)
        self.home.mkdir()
        (programs / name).symlink_to(self.program)
        if node := _node(name, self.program):
            (programs / "node").symlink_to(node)
        self.env = {
            "PATH": f"{programs}:{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": str(self.home),
            "LOOPWATCH_HOME": str(self.folder / "loopwatch"),
            "TERM": "dumb",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            **_configure(name, self.home, subscription),
        }

    def run(self, argv, steps, *, cwd, env=None, loop=False, timeout=180):
        """With `loop`, the steps start over; without, the last one repeats."""
        answer, order = self.folder / "outcome.json", self.folder / "order.json"
        answer.unlink(missing_ok=True)
        needed = (
            self.folder,
            cwd,
            ROOT,
            self.program,
            sys.prefix,
            sys.base_prefix,
            _node(self.name, self.program) or "/",
        )
        content = {
            "argv": [str(word) for word in argv],
            "cwd": str(cwd),
            "env": self.env | (env or {}),
            "scenario": {"steps": steps, "loop": loop, "no_tools": self.name == "aider"},
            "timeout": timeout,
            "needed": [str(Path(path).resolve()) for path in needed],
        }
        _write(order, content)
        # The shell stays the first process, and reaps orphans.
        inside = ["/bin/sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-m", __spec__.name, order, answer]
        done = subprocess.run(
            [*unshare_command(), *inside],
            cwd=ROOT,
            env={},
            capture_output=True,
            text=True,
            timeout=timeout + 60,
        )
        assert answer.exists(), done.stderr
        return Outcome(**json.loads(answer.read_text()))


def _isolate(needed):
    """Bring up loopback, hide the machine's /tmp but for what is needed, and give up the right to do so."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 0x49))  # SIOCSIFFLAGS: up.
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(source, target, kind, flags):
        if libc.mount(source.encode(), target.encode(), kind, ctypes.c_ulong(flags), None):
            raise OSError(ctypes.get_errno(), f"cannot mount {target}")

    tops = {"/tmp/" + Path(path).parts[2] for path in needed if path.startswith("/tmp/")}
    kept = {top: os.open(top, os.O_PATH) for top in tops}
    mount("tmpfs", "/tmp", b"tmpfs", 0)
    for top, descriptor in kept.items():
        os.mkdir(top)
        mount(f"/proc/self/fd/{descriptor}", top, None, 0x5000)  # MS_BIND | MS_REC
    libc.prctl(47, 4, 0, 0, 0)  # PR_CAP_AMBIENT_CLEAR_ALL: bubblewrap refuses to start with capabilities.


def _survivors():
    others = [process for process in psutil.process_iter() if process.pid not in (1, os.getpid())]
    # A supervisor that has just reported its end gets a moment to exit.
    _, alive = psutil.wait_procs(others, timeout=3)
    return [" ".join(process.cmdline()) for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def _inside(order, answer):
    _isolate(order["needed"])
    server = MockServer(order["scenario"], PORT)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stdout, stderr = answer.with_name("stdout"), answer.with_name("stderr")
    with stdout.open("wb") as out, stderr.open("wb") as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        command = subprocess.Popen(order["argv"], cwd=order["cwd"], env=order["env"], **streams)
    try:
        code = command.wait(order["timeout"])
    except subprocess.TimeoutExpired:
        sys.exit(f"Timed out.\n{stdout.read_text()}\n{stderr.read_text()}")
    printed = {"stdout": stdout.read_text(errors="replace"), "stderr": stderr.read_text(errors="replace")}
    _write(answer, {"code": code, **printed, "requests": server.entries, "survivors": _survivors()})


if __name__ == "__main__":
    _inside(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
