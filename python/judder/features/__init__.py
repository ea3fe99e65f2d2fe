"""Feature sets that classification and monitoring share."""
