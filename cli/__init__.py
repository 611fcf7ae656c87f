"""The `foretest` command."""
