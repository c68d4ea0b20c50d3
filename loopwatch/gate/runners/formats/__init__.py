"""Formats that many runners share: JUnit, TRX, TAP and summary lines."""
