"""Models from elsewhere. An importer reads one into an `Imported`, and `packing` checks and writes that."""
