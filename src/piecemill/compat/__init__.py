"""Drop-in replacements for the classes of `tokenizers` 0.23 that inference needs.

Their ids and defaults are that library's, not those of `piecemill.Tokenizer`. They patch nothing,
and do not need the library installed. The submodule `tiktoken` replaces that library in the same
way, but needs it installed.
"""

from piecemill.compat import former_modules as former_modules
from piecemill.compat.tokenizers.added_token import AddedToken
from piecemill.compat.tokenizers.encoding import Encoding
from piecemill.compat.tokenizers.tokenizer import Tokenizer

__all__ = ["AddedToken", "Encoding", "Tokenizer"]
