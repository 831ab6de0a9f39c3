"""What the cells of a table mean as an expression time course."""
