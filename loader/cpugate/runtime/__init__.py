"""Find plugins, remember their facts, and open the chosen builds."""
