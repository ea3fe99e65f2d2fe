"""Gear faults and condition indicators."""
