"""The tables of reasons, sources and settings agree with the names and fields that they describe."""

from typing import get_args

from loopwatch.config.declarations import SETTINGS
from loopwatch.core.model import settings
from loopwatch.core.model.reasons import REASONS, ParkReason, Reason
from loopwatch.core.model.sources import ABILITIES, SourceName
from loopwatch.views.run_text import WORDS


def test_every_reason_has_a_row_and_none_exits_as_a_success():
    assert set(REASONS) == set(get_args(Reason)) >= set(get_args(ParkReason))
    assert all(traits.exit_code > 0 for traits in REASONS.values())


def test_every_source_has_its_abilities_and_its_words():
    assert set(ABILITIES) == set(WORDS) == set(get_args(SourceName))


def test_every_setting_with_a_reader_has_a_stored_field():
    records = {
        "": settings.Settings,
        "agent": settings.Agent,
        "gate": settings.GateSettings,
        "budget": settings.Budget,
    }
    for setting in SETTINGS:
        if setting.read:
            assert (setting.field or setting.name) in records[setting.table].__struct_fields__
