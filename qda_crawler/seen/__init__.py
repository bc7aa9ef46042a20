"""The parts of the dupefilter around HSDBF-ME: fingerprints, settings, and what it keeps on disk."""
