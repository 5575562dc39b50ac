"""Plugins: the functions of a user's file as components."""
