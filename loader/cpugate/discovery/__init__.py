"""Find the plugin that serves an operator."""
