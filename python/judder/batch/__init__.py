"""Jobs over files: the executor, and one module for each command."""
