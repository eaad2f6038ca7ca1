"""Sphinx extensions that generate parts of the manual from the product."""
