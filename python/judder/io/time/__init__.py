"""Sample rates, time axes, dates and the order of recordings."""
