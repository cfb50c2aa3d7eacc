"""Run a command natively as an older x86-64 CPU. docs/contributing/native-run.md says how."""
