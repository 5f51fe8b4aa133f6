"""What surrounds a rule: its declared state, the behaviour, clocks, traces and features."""
