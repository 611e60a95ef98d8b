"""Structure that stays put while the scene moves: surrounds, overlays, gaps and stuck pixels."""
