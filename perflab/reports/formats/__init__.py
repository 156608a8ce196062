"""The formats of reports: one module a format, and a row for it in `reports/export.py`."""
