"""The linear frame for prediction: two policies, and what the default steps add."""
