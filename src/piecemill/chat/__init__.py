"""Messages to text, ids and labels. Nothing else in piecemill imports Jinja.

| Step | Modules |
|---|---|
| Arguments to a template's variables | `inputs`, `records` |
| Those to text | `rendering` |
| Text to ids | `encoding`, which tells the template's tokens by `marks`, `literals` and `blanking` |
| Ids to labels | `labels`, which finds the assistant's text by `turns` |

`sandbox` is Jinja with transformers' settings, made fast by `compiler` and bounded by `guards`.
"""
