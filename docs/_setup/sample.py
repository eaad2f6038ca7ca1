# Load the scan and its mask as a sample.
from monai_ext.transforms import LoadImaged

sample = LoadImaged(["image", "label"], ensure_channel_first=True)({"image": "head.nii.gz", "label": "mask.nii.gz"})
