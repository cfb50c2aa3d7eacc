"""What machine code needs, as opposed to what it uses behind a check."""
