// Encodes one stretch of one text: chunk by chunk through the pipeline, then word by word through
// the cache and the model.
#pragma once

#include "engine/engine.hpp"

namespace piecemill {

// The text that a token matched, by the token's index.
using Surfaces = std::vector<std::pair<size_t, std::string>>;

class TextEncoder final : private Consumer {
 public:
  // Appends to the workspace's ids, and with `aligned` to its marks and blanks.
  TextEncoder(const Engine& engine, const Parsing& parsing, Workspace& workspace, bool aligned,
              Surfaces* surfaces = nullptr)
      : engine_(engine),
        model_(engine.model()),
        parsing_(parsing),
        cache_(workspace.cache),
        scratch_(workspace.scratch),
        aligned_(aligned),
        surfaces_(surfaces) {}

  // Returns false if it stopped before `end`, having at least `enough` ids.
  bool encode(const Source& source, size_t begin, size_t end, size_t enough);

  // Goes on with one more chunk, which must lie between two of the pipeline's cuts.
  void encode_chunk(const Source& source, size_t begin, size_t end) {
    engine_.pipeline().walk({source, begin, end, aligned_ ? &next_origin_ : nullptr}, parsing_,
                            *this, scratch_.pipeline);
  }

 private:
  static constexpr size_t kGroupWords = kProbedWords;

  struct WordGroup {
    const u8* text;
    const u32* starts;
    const u32* ends;
    size_t size;
    Word word(size_t index) const {
      return view_of(text + starts[index], ends[index] - starts[index]);
    }
  };

  void added_token(u32 id, Text matched, bool in_words) override;
  void words(Text text, const Cuts& cuts, bool one_word, bool opens) override;

  size_t search_log(const WordGroup& group, size_t missed);
  void run_model(const WordGroup& group, size_t unknown);
  void carry_to(Word word);
  void emit(size_t begin, size_t end);
  void emit_carrying(const WordGroup& group, bool one_word);
  void remember(size_t unknown);
  void align(Text text, const WordGroup& group, bool one_word);
  void align_exactly(Text word, size_t index, size_t first);

  const Engine& engine_;
  const Model& model_;
  const Parsing& parsing_;
  WordCache& cache_;
  Workspace::Scratch& scratch_;
  bool aligned_;
  Surfaces* surfaces_;
  double carry_ = 0;
  // For a model that takes parts, where in the text the carry stands.
  const char* carried_to_ = nullptr;
  u32 next_word_ = 0;
  u32 next_origin_ = 0;
  bool after_added_ = false;

  // These are filled for each group. A run with null ids is still to be encoded.
  IdRun runs_[kGroupWords];
  // The words that were not in their slots, and their hashes.
  u16 missed_[kGroupWords];
  u64 hashes_[kGroupWords];
  // The indices in `missed_` of the words that the model must encode, and what it found.
  u16 unknown_[kGroupWords];
  Found found_[kGroupWords];
  // Where the carry stood before each word, if it took the exact path.
  double carries_[kGroupWords];
};

}  // namespace piecemill
