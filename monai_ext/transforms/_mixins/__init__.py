"""What makes one of MONAI's classes ours. A spatial one plans a `Step`; an intensity one computes values."""
