"""Finds the stretches of a rendered chat that the assistant wrote, which get training labels."""
