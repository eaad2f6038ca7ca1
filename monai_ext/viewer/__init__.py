"""The Volumes tab of TensorBoard, which loads it through an entry point. It imports neither torch nor MONAI."""
