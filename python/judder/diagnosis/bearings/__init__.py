"""Rolling-element bearing faults."""
