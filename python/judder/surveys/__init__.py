"""Condition monitoring of a plant. Every step of a run can be interrupted and repeated."""
