"""Gaussian inner products and conditionals for batches of partly observed genes.

A batch is `GriddedGenes` or `ScatteredGenes`. Both take G precision matrices over P points, each
with J means, and answer for every gene from what was observed of it.
"""
