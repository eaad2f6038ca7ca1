"""From a preprocessed scan to its mask: windows, passes, averaging, and the way back to the scan's grid."""
