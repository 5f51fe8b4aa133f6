"""A row for each state: ε-greedy behaviour, the explorer, and a planner's counts."""
