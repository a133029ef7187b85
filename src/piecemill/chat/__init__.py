"""Messages to text, ids and labels. Nothing else in piecemill imports Jinja.

| Step | Where |
|---|---|
| From a call's arguments to the template's variables | `options`, `inputs`, `records` |
| From those to text, in Jinja's sandbox | `rendering` |
| From text to ids, with control ids only where the template wrote them | `provenance` |
| From ids to training labels | `labels` |
"""
