"""From the columns of a table to a design matrix."""
