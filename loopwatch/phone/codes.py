"""The codes that buttons carry. Only the phone has a code: this machine keeps its hash."""

import hashlib
import re
import secrets

_CODE = re.compile(r"lw1-[0-9a-f]{32}")


def new_code() -> str:
    return f"lw1-{secrets.token_hex(16)}"


def hashed(code: str) -> str:
    """A code is 128 random bits, so it needs no salt."""
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()


def is_code(text: str) -> bool:
    return _CODE.fullmatch(text) is not None


def holds_a_code(text: str) -> bool:
    return _CODE.search(text) is not None
