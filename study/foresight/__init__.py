"""Data may itself show the future, where no cut of later bars can find it."""
