"""Run a command on an emulated CPU."""
