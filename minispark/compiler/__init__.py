"""The compiled lane: runs the user's functions on columns, a batch at a time.

    bytecode -> tracer -> ir.Kernel -> machine -> ops/ on columns

Up to the kernel nothing imports NumPy, so the driver can explain a plan. The Python lane defines
the right answer: a row on which any operation has a doubt is given to the function itself.
"""
