"""Pipelines that other people wrote, read from their own files and run on generated scans."""
