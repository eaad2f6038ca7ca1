# Write a file that is not a scan.
from pathlib import Path

Path("labels.csv").write_text("image,label\n")
