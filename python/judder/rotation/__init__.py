"""Shaft speed measurement and estimation, and order tracking."""
