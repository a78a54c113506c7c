"""A formula's text, parsed and safely evaluated."""
