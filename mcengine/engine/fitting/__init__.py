"""The numerical kernels behind the methods. They take rows, and know no cells or options."""
