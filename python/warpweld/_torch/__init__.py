"""The back end of `torch.compile`, and `verify` for modules. Only this package imports PyTorch."""
