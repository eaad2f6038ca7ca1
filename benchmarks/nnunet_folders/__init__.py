"""nnU-Net's results folders under monai-ext, beside nnU-Net itself."""
