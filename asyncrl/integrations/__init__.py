"""Adapters for other libraries, which are imported only once a user passes their objects."""
