"""The compiled kernels: functions of arrays, which decide nothing.

Their loops do not check an index. Cython checks each array's type and layout, and the
caller answers for lengths and for the range of every index.
"""
