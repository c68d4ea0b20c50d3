"""Finds and follows other tools' loops."""
