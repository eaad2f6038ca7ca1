"""`monai-ext view`: from the files of one case to a record for the viewer."""
