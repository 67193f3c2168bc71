"""Runs a user's operator as a process that takes turns with the cluster.

While an operator has its turn, the cluster neither reads from it nor writes to it. The turn ends when all its threads
wait. The cluster then handles its requests in a fixed order and comes to rest, and the next turn brings it the replies.
So no byte is ever on its way unseen, and nothing depends on who is faster.
"""
