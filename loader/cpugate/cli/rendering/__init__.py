"""Reports as text, JUnit XML and GitHub annotations."""
