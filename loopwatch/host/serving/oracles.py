"""Makes an oracle for the folder that this process is in."""

from pathlib import Path

from loopwatch.client.calls import oracles as calls
from loopwatch.host import new_oracle
from loopwatch.host.local import LocalHost, serves


@serves
def prepare_oracle(host: LocalHost, call: calls.PrepareOracle) -> calls.OracleFolder:
    return new_oracle.prepare(Path.cwd())


@serves
def draft_oracle(host: LocalHost, call: calls.DraftOracle) -> calls.OracleDraft:
    from loopwatch.host.oracle_draft import draft

    return draft(Path.cwd(), call.flags)


@serves
def try_oracle(host: LocalHost, call: calls.TryOracle) -> calls.OracleTrial:
    return new_oracle.try_out(Path.cwd(), call.flags)


@serves
def adopt_oracle(host: LocalHost, call: calls.AdoptOracle) -> None:
    new_oracle.adopt(Path.cwd())
