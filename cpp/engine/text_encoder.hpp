// Encodes texts: chunk by chunk through the pipeline (text_encoder.cpp), then a group of words at
// a time through the cache and the model (text_words.cpp), and on to offsets (text_offsets.cpp).
#pragma once

#include "engine/engine.hpp"

namespace piecemill {

// The text that a token matched, by the token's index.
using Surfaces = std::vector<std::pair<size_t, std::string>>;

class TextEncoder final : private Consumer {
 public:
  static constexpr size_t kAllIds = ~size_t{0} / 4;

  // Appends to the workspace's ids, and with `aligned` to its marks and blanks.
  TextEncoder(const Engine& engine, const Parsing& parsing, Workspace& workspace, WordCache& cache,
              bool aligned, Surfaces* surfaces = nullptr)
      : engine_(engine),
        model_(engine.model()),
        parsing_(parsing),
        cache_(cache),
        scratch_(workspace.scratch),
        aligned_(aligned),
        surfaces_(surfaces) {}

  // These set where the part's ids are, and whether it has them all. The first may stop once it
  // has `wanted` ids. The second encodes an end of the text that probably has as many.
  void encode(Part& part, size_t wanted = kAllIds);
  void encode_end(Part& part, size_t wanted);

  // As `encode`, but a short part waits for others, as a model is far quicker on many words at
  // once. It is done after the next `encode` or `finish`.
  void gather(Part& part);
  void finish();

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

    WordGroup(const u8* bytes, const Cuts& cuts, size_t first)
        : text(bytes),
          starts(cuts.starts.data() + first),
          ends(cuts.ends.data() + first),
          size(std::min(kGroupWords, cuts.size() - first)) {}
    Word word(size_t index) const {
      return view_of(text + starts[index], ends[index] - starts[index]);
    }
  };

  void added_token(u32 id, Text matched, bool in_words) override;
  void words(Text text, const Cuts& cuts, bool one_word, bool opens) override;
  bool encode_from(Part& part, size_t begin, size_t wanted);
  void close(Part& part);
  void start_sum() {
    carry_ = 0;
    owed_from_ = scratch_.ids.size();
  }

  void set_ids(size_t index, IdRun run);
  void look_up(const WordGroup& group);
  size_t search_log(const WordGroup& group, size_t missed);
  void run_model(const WordGroup& group, size_t unknown);
  void settle(Word word, size_t index, Found& found);
  void carry_to(Word word);
  void emit(size_t begin, size_t end);
  void emit_carrying(const WordGroup& group, bool one_word);
  void remember();
  void align(Text text, const WordGroup& group, bool one_word);
  void align_exactly(Text word, size_t index, size_t first);

  const Engine& engine_;
  const Model& model_;
  const Parsing& parsing_;
  WordCache& cache_;
  Workspace::Scratch& scratch_;
  bool aligned_;
  Surfaces* surfaces_;
  bool gathering_ = false;
  // Where the ids of the part under way start.
  size_t first_id_ = 0;
  // The score of the text so far, where the home library's sums run on from word to word.
  double carry_ = 0;
  // The scores of the ids from this one on are not in it yet.
  size_t owed_from_ = scratch_.ids.size();
  // For a model that takes parts, where in the text the carry stands.
  const char* carried_to_ = nullptr;
  u32 next_word_ = 0;
  u32 next_origin_ = 0;
  bool after_added_ = false;

  // The rest is about one group. By word: its slot, and where
  // the carry stood before it, if it took the exact path.
  const WordCache::Slot* slots_[kGroupWords];
  double carries_[kGroupWords];
  // Slots for the words that have none in the cache.
  WordCache::Line spare_lines_[kGroupWords / 2];
  // The words that the cache lacks, by index in the group.
  u16 missed_[kGroupWords];
  // The different ones among those, and what the model found.
  std::span<Word> new_words_;
  Found found_[kGroupWords];
};

}  // namespace piecemill
