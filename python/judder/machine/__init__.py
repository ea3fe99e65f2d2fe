"""Machine configuration, kinematics and ISO 20816 zones."""
