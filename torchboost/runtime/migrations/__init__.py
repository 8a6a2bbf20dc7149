"""Turns what an earlier release stored into today's form, as it is opened. No other code knows an older format.

`models` has the contents of files, `checkpoints` the logs of runs, and `pickles` the objects that Python pickled by
their private paths. They work on plain fields and tensors, and reach the rest of the library only by name.
"""
