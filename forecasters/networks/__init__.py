"""The neural networks and their one trainer."""
