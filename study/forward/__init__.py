"""A journal of what `signal` said, and the forward test of it."""
