"""Messages to text, ids and labels. Nothing else in piecemill imports Jinja.

| Step | Modules |
|---|---|
| Arguments to a template's variables | `inputs`, `records` |
| Those to text | `rendering` |
| Text to ids | `encoding`, with `marks`, `literals`, `roles` and `blanking` for whose a token is |
| Ids to labels | `labels`, which finds the assistant's text by `turns` |

`sandbox` is Jinja with transformers' settings, made fast by `compiler`. `guards` bounds each value,
and `budget` the time and memory of all.
"""
