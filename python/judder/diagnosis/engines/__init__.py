"""Crank-angle analysis of reciprocating engines, and their faults by cylinder."""
