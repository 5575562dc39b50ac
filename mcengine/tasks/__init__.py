"""Blocks of work: what they cost, which are missing, and how they are computed."""
