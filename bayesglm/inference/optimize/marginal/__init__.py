"""The likelihood with the effects integrated out, its modes, and the point estimates at them."""
