"""N-gram language models: estimation, scoring and ARPA files."""
