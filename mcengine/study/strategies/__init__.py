"""Strategies: each looks at the stored rows, and names the cells to compute next."""
