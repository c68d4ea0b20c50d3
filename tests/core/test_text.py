"""Bytes become text in one way for what programs write, and in another for what people save."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from loopwatch.base.errors import BadInput
from loopwatch.base.text import decode, decode_saved

PLAN = "- [ ] Übergröße prüfen\n- [ ] naïve — “quoted”\n"


def test_a_cut_character_spoils_only_itself():
    assert decode(f"{PLAN}é".encode()[:-1]) == f"{PLAN}\ufffd"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_a_saved_file_reads_like_a_clean_one(encoding):
    assert decode_saved(PLAN.replace("\n", "\r\n").encode(encoding), "PLAN.md") == PLAN


@settings(max_examples=200, derandomize=True)
@given(st.text("abc \n.=-[]#é—“”✓→日本🚀£§*|\x1b"))
@example("a.b.c.d.e.f.g.h.i.j.k.l.m.n.o.p.q.r=1\n")
@example("# coding: cp1252\nné\n")
def test_utf8_is_read_as_utf8_however_odd_it_looks(text):
    assert decode_saved(text.encode(), "PLAN.md") == text


def test_a_damaged_file_is_named():
    with pytest.raises(BadInput, match=r"PLAN\.md is not text, or is damaged"):
        decode_saved(f"{PLAN}”é".encode()[:-1], "PLAN.md")
