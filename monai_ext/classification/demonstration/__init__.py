"""The whole workflow on one brain, offline."""
