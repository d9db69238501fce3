"""What is done to rows as users have them before any model learns: bad readings, repeats and sites' scales."""
