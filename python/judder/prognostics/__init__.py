"""Trends and remaining useful life (RUL)."""
