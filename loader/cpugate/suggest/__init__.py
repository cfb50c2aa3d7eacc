"""`--suggest`: for each failing package, a release that passes. It takes the extra `index`.

Wheels are downloaded and read. Nothing is built, installed or run.
"""
