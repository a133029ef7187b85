"""Turns messages into text, ids and labels. Nothing else in piecemill imports Jinja.

| Step | Where |
|---|---|
| From a call's arguments to the template's variables | `options`, `inputs`, `copying`, `records` |
| From messages in any usual form to the form that the template takes | `adapting` |
| From the variables to text, in Jinja's sandbox | `rendering` |
| From text to ids, with control ids only where the template wrote them | `provenance` |
| From ids to training labels | `labels` |
| From a long chat to one that fits a budget | `fitting` |
"""
