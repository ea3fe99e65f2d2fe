"""Fault diagnosis without training, from the evidence at characteristic frequencies."""
