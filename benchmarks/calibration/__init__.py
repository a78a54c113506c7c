"""Whether the samplers draw from the true posterior."""
