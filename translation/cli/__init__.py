"""The commands of this package. They import torch only when they run."""
