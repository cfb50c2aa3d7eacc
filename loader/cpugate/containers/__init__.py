"""Files that hold binaries, such as wheels."""
