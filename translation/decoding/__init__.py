"""Translation proper: the noisy channel of IBM Model 2, and the phrase decoder."""
