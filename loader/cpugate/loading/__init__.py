"""Open the best build of a library, an extension module or a plugin."""
