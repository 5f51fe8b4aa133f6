from asyncrl.given_policy import as_function, as_table, is_plain_function

__all__ = ["as_function", "as_table", "is_plain_function"]  # until evaluation/ imports them
