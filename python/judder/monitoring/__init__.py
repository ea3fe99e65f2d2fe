"""Anomaly detection against a healthy baseline: thresholds, scoring and alarm state."""
