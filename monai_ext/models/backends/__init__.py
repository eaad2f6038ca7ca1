"""What runs a network in place of torch, where that is faster."""
