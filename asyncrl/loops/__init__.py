"""The drivers that feed transitions to a learner: simulated, stepped or replayed."""
