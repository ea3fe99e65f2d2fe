"""Input and output of recordings, manifests and model files."""
