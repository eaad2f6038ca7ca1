# Write 12 made-up scans and labels.csv, and train the classifier "model" on them.
from pathlib import Path

import nibabel
import numpy as np

from monai_ext import train

Path("scans").mkdir()
rows = ["image,label,split"]
for number, split in enumerate(["train"] * 8 + ["val"] * 2 + ["test"] * 2, start=1):
    name, label = f"scans/{number:03}.nii.gz", "control" if number % 2 else "patient"
    image = np.random.default_rng(number).normal(size=(16, 16, 16))
    image[4:8, 4:8, 4:8] += 3 * (label == "patient")
    nibabel.Nifti1Image(image, np.eye(4)).to_filename(name)
    rows.append(f"{name},{label},{split}")
Path("labels.csv").write_text("\n".join(rows))

small = {"_target_": "SmallConvNet", "channels": [8, 8], "strides": [2, 2]}
train("labels.csv", "model", config={"network": small, "augmentation": []}, epochs=2)
