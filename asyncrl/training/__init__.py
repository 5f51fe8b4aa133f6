"""The agent, which runs a learner: the training loop, and what it logs."""
