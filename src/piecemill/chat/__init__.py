"""Messages to text, ids and labels. Nothing else in piecemill imports Jinja.

    inputs ─▶ rendering ─▶ text ─────────────────────┬─▶ encoding ─▶ ids
                  └─▶ again, with marks and turns ───┘        └─▶ labels

`sandbox` is Jinja with transformers' settings, made fast by `compiler` and bounded by `guards`.
"""
