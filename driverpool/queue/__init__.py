"""The admission queue: one process on the head, which hands Ray only the jobs that fit.

Ray serves jobs in no order, lets an impossible one wait, and starts one that was stopped while it
waited. `admission` and `scaling` decide, `service` keeps the records and acts, `upkeep` joins it
to Ray, and `host` runs it all in a detached actor.
"""
