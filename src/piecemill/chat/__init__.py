"""Messages to text, ids and labels. Nothing else in piecemill imports Jinja.

| Step | Modules |
|---|---|
| Arguments to a template's variables | `inputs`, `records` |
| Those to text | `rendering` |
| Text to ids | `encoding`, with `marks`, `literals`, `roles` and `blanking` for whose a token is |
| Ids to labels | `labels`, which finds the assistant's text by `turns` |

`sandbox` is Jinja with transformers' settings and its `additions`. It applies `time_limit` and
`size_limit`, partly through `instrumentation` of the syntax tree.
"""
