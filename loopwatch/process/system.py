"""The differences between Linux and macOS. No other module asks which system this is.

With LOOPWATCH_SYSTEM=darwin, Linux takes the Mac's branches, and finds `ps` on the PATH. That is how the
tests reach them.

The keeper imports this, so it uses only those parts of the standard library that load at once.
"""

import os
import sys
import time


def is_mac() -> bool:
    return sys.platform == "darwin" or _imitates_mac()


def _imitates_mac() -> bool:
    return os.environ.get("LOOPWATCH_SYSTEM") == "darwin"


def is_linux() -> bool:
    """Only Linux has /proc, subreapers, user namespaces and overlays."""
    return sys.platform == "linux" and not _imitates_mac()


def state_folder() -> str:
    """Says where runs are kept by default.

    It is the same on a Mac, whose usual place has a space in its name.
    """
    return os.path.join(_base_folder("XDG_STATE_HOME", "~/.local/state"), "loopwatch")


def _base_folder(variable: str, default: str) -> str:
    chosen = os.environ.get(variable, "").strip()
    return chosen if os.path.isabs(chosen) else os.path.expanduser(default)


def sandbox_program() -> str:
    return "sandbox-exec" if is_mac() else "bwrap"


def temporary_folders() -> list[str]:
    """A Mac also gives each user folders of their own under /var/folders, for temporary files and caches."""
    return ["/tmp", "/var/tmp", "/var/folders"] if is_mac() else ["/tmp", "/var/tmp"]


def login_folders() -> list[str]:
    """Says where the system keeps logins, which an agent must write to refresh its own."""
    return [os.path.expanduser("~/Library/Keychains")] if is_mac() else []


def desktop_notifier(env: "dict[str, str]") -> str | None:
    """Returns the name of the program that shows a notification, where there is a desktop to show it on."""
    if is_mac():
        return "osascript"
    if env.get("DISPLAY") or env.get("WAYLAND_DISPLAY"):
        return "notify-send"
    return None


def reflink(source: str, target: str) -> bool:
    """Makes a new file that shares the other's blocks until either is changed, if the disk can."""
    if sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    import fcntl

    with open(source, "rb") as old, open(target, "xb") as new:
        try:
            fcntl.ioctl(new, 0x40049409, old.fileno())  # FICLONE
        except OSError:
            os.unlink(target)
            return False
    return True


def ps_program() -> str:
    if _imitates_mac():
        import shutil

        return shutil.which("ps") or "/bin/ps"
    return "/bin/ps"


def utf8_locale() -> str:
    return "UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def exact_start(rough_start: float) -> float:
    """Says when a process began, from psutil's `create_time`. On Linux that counts from a whole second."""
    if sys.platform != "linux":
        return rough_start
    import psutil

    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    tick = 1 / os.sysconf("SC_CLK_TCK")  # Rounded up, so that nothing from before it passes for its own.
    return rough_start - psutil.boot_time() + booted + tick
