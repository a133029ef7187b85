"""Turns files of documents into training data.

`reading` yields batches of documents, `building` encodes them, `samples` fits them to a length, and
`writing` stores the ids. The command line and `train` also read their files through `reading`.
"""
