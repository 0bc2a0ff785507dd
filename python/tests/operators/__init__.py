"""One table of samples (`table/`), and the tests that it drives.

To cover a new operator, add an `Op` to its family in the table. `cases.py` derives its dtypes and layouts, and every
test picks it up. `table/differences.py` lists where the results are meant to differ from PyTorch's.
"""
