"""Network layers and the one compiled training loop, as pure functions on arrays."""
