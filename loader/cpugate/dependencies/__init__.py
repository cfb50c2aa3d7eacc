"""The libraries that a binary links, found as each system's loader finds them."""
