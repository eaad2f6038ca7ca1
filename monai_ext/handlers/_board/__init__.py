"""Writes events: one writer and one count of steps for each folder, and the thread that draws."""
