"""`monai-ext train` on masks: its accuracy beside nnU-Net's, and its memory on many CTs."""
