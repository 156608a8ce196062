"""Ways to measure how far outputs are from a reference: one module a metric, and a `catalogue` of their names.

`max_error` judges every output of every case. A `Metric` then has the last word, where the user names one.
"""
