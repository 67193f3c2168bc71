"""What Ingresses and Gateway API's objects mean: one model of listeners and rules, and a translation from each API.

Nothing here does I/O, so the controllers, a simulated cluster and `wherry why` all reach the same verdict.
"""
