"""The statistics of a forward test, which hold however often they are looked at."""
