// A Consumer that reports words as the tokenizer's own pre-tokenizer gives them, by undoing the
// extra cuts that we make only for speed.
#pragma once

#include "engine/pipeline.hpp"
#include "models/model.hpp"

namespace piecemill {

// Calls on_token(id) for each added token and on_word(word) for each word. The text must go through
// the pipeline as one chunk.
template <class OnToken, class OnWord>
class WholeWords final : public Consumer {
 public:
  WholeWords(const Model& model, OnToken on_token, OnWord on_word)
      : takes_parts_(model.takes_parts()),
        on_token_(std::move(on_token)),
        on_word_(std::move(on_word)) {}

  void added_token(u32 id, Text /*matched*/, bool /*in_words*/) override { on_token_(id); }
  void words(Text text, const Cuts& cuts, bool one_word, bool /*opens*/) override {
    for (size_t first = 0, next = 1; next <= cuts.size(); ++next) {
      const bool goes_on =
          next < cuts.size() && (one_word || (takes_parts_ && text.data[cuts.starts[next]] != ' '));
      if (goes_on) continue;
      on_word_(text.slice(cuts.starts[std::exchange(first, next)], cuts.ends[next - 1]).view());
    }
  }

 private:
  bool takes_parts_;
  OnToken on_token_;
  OnWord on_word_;
};

}  // namespace piecemill
