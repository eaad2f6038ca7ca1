"""Second stage: planes through the patient, and the voxels on them."""
