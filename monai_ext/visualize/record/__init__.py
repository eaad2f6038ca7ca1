"""In place of pixels: a whole case, packed for the Volumes tab to draw."""
