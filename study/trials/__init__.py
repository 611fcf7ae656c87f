"""Trials across runs: what each run tried, and what the runs of one folder come to."""
