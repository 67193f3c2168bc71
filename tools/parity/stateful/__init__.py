"""Plays seeded sequences of writes to stored objects on two API servers, and shrinks each difference to a case.

Hypothesis runs one example at a time. Here the sequences of a batch share a CustomResourceDefinition, which upstream
takes seconds to serve, and run side by side. So do the candidates of a shrinking round.
"""
