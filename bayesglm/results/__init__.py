"""What a fit holds, and the answers that follow from it."""
