"""Plots, HTML pages and tables."""
