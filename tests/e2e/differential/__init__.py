"""The parts of test_differential.py: odd requests, ways to send them, real origins, and the oracle."""
