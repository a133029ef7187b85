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
  static constexpr size_t kBatch = kProbedWords;

  struct Batch {
    const u8* text;
    const u32* starts;
    const u32* ends;
    size_t size;
    Word word(size_t index) const {
      return view_of(text + starts[index], ends[index] - starts[index]);
    }
  };

  void added_token(u32 id, Text matched) override;
  void words(Text text, const Cuts& cuts, bool one_word, bool opens) override;

  size_t search_log(const Batch& batch, size_t missed);
  void run_model(const Batch& batch, size_t unknown);
  void carry_to(Word word);
  void emit(size_t begin, size_t end);
  void emit_carrying(const Batch& batch, bool one_word);
  void remember(size_t unknown);
  void align(Text text, const Batch& batch, bool one_word);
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

  // These are filled for each batch. A run with null ids is still to be encoded.
  IdRun runs_[kBatch];
  // The words that were not in their slots, and their hashes.
  u16 missed_[kBatch];
  u64 hashes_[kBatch];
  // The indices in `missed_` of the words that the model must encode, and what it found.
  u16 unknown_[kBatch];
  Found found_[kBatch];
  // Where the carry stood before each word, if it took the exact path.
  double carries_[kBatch];
};

}  // namespace piecemill
