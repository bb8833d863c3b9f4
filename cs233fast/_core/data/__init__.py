"""Arrays and tables, and the memory that they take."""
