"""Supervised classifiers of vibration windows, and their cross-validation."""
