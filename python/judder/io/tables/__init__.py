"""Extraction of signals from a table of text or spreadsheet cells."""
