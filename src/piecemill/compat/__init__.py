"""Stand-ins for the classes of `tokenizers` 0.23 that inference needs.

They keep that library's ids, defaults and silences, not those of `piecemill.Tokenizer`, and they
do not need it installed. The module `tiktoken`, imported by name, stands in for that library.
"""

from piecemill.compat.added_token import AddedToken
from piecemill.compat.encoding import Encoding
from piecemill.compat.tokenizer import Tokenizer

__all__ = ["AddedToken", "Encoding", "Tokenizer"]
