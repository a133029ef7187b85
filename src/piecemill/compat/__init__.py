"""Stand-ins for the classes of `tokenizers` 0.23 that inference needs.

They keep that library's ids, defaults and silences, not those of `piecemill.Tokenizer`, and they
do not need it installed. The module `tiktoken`, imported by name, stands in for that library.
"""

from piecemill.compat import former_modules as former_modules
from piecemill.compat.tokenizers.added_token import AddedToken
from piecemill.compat.tokenizers.encoding import Encoding
from piecemill.compat.tokenizers.tokenizer import Tokenizer

__all__ = ["AddedToken", "Encoding", "Tokenizer"]
