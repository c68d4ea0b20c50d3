"""Knows linters: the programs that read code and never run it. A word that the project chose is none."""

import posixpath
import re
from collections.abc import Collection

_PROGRAM = (
    r"ruff|mypy|(based)?pyright|ty|flake8|pylint|black|isort|bandit|pre-commit|codespell|shellcheck|shfmt"
    r"|eslint|(vue-)?tsc|prettier|biome|oxlint|stylelint|svelte-check|(next|deno) lint|deno (fmt|check)"
    r"|gofmt|staticcheck|golangci-lint|go (vet|fmt)|rustfmt|cargo (clippy|fmt|check)|dotnet format"
    r"|rubocop|standardrb|phpstan|phpcs|psalm|ktlint|swiftlint|clang-(format|tidy)|mix (format|credo)"
)
_LAUNCHER = r"python[\d.]*|uvx?|poetry|pipenv|pdm|np[mx]|pnpm|yarn|bunx?|bundle|run|exec|-\S*"
COMMAND = re.compile(rf"({_PROGRAM})( .*)?")
LAUNCHER = re.compile(_LAUNCHER)

_VARIABLE = r"\$[({]\w+[)}]"
_STARTED = re.compile(
    r"""(?P<lead>(^|[;&|]|": *")[ \t@-]*)"""
    rf"((\S*bin/)?({_LAUNCHER}|{_VARIABLE}) +)*"
    rf"""(\S*bin/)?(\$[({{])?(?P<program>(?i:{_PROGRAM}))[)}}]?(?! *[:?+]?=)(?=[\s";&|]|$)""",
    re.MULTILINE,
)
_EMITS = re.compile(r"(vue-)?tsc(?![^;&|\n]*--noEmit)")
_SETTINGS = re.compile(rf"\.?({_PROGRAM}|[jt]s|clippy|golangci)(rc|config|ignore|\.config|(?=\.))(\..*)?")
_HOLDS_SETTINGS = re.compile(r"[^.]*rc|\..*|.*\.(toml|ini|cfg|conf|jsonc?|ya?ml|xml|neon|config\.\w+)")


def switched_off(text: str, own_scripts: Collection[str] = ()) -> str:
    """Gives a command, a script or a task file in which `true` is started in place of each linter."""

    def replaced(started: re.Match[str]) -> str:
        # What follows a compiler may need its output.
        stays = started["program"] in own_scripts or _EMITS.match(text, started.start("program"))
        return started[0] if stays else f"{started['lead']}true"

    # `go test` has a linter of its own.
    return re.sub(r"\bgo test\b", "go test -vet=off", _STARTED.sub(replaced, text))


def is_setting(path: str) -> bool:
    """Tells a linter's own file. Most look for one in every folder, so its place says nothing."""
    name = posixpath.basename(path)
    return bool(_SETTINGS.fullmatch(name) and _HOLDS_SETTINGS.fullmatch(name))
