"""The parts of the dupefilter other than the Bloom filter: fingerprints, settings and files on disk."""
