"""Every op as batched tensor operations, over buckets of pairs of similar lengths."""
