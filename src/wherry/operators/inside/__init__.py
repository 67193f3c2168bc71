"""The code that runs outside the test's process: in a launcher, and in the operators that it forks.

The operator's own Python runs it, which may be as old as 3.10 and lack wherry. So it uses the standard library alone.
"""
