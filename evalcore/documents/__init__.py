"""The text of a file that an agent left, which may be a Word, Excel, PowerPoint or PDF document.

Checks, model judges, `read_trial` and the report all get it from `read_document` in `reading.py`.
"""
