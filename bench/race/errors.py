class RaceError(Exception):
    """Bad input or a failed step, which is reported without a traceback."""
