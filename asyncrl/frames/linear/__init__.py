"""Features and their clock, and the two ways to act on them: greedily, or by a softmax."""
