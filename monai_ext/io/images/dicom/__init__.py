"""DICOM series and multi-frame files. Importing any module in here loads pydicom."""
