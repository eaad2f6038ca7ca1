"""The steps of a detection pipeline, which move boxes along with their images."""
