"""Reading sequences from tables and FASTA files."""

from torch_hmm.files.reading import read_sequences
from torch_hmm.files.recording import Recording

__all__ = ["Recording", "read_sequences"]
