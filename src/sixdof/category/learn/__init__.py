"""Training category models. Only this package needs PyTorch."""
