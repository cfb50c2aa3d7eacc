"""Find records, split them into tables, and read macros as needs."""
