// Encodes texts on one thread. A text goes through the pipeline chunk by chunk (text_encoder.cpp).
// Its words then go through the cache and the model in groups (text_words.cpp), and get their
// offsets if those are wanted (text_offsets.cpp).
#pragma once

#include "engine/engine.hpp"

namespace piecemill {

// Pairs of a token's index and the text that it matched, for added and unknown tokens.
using MatchedTexts = std::vector<std::pair<size_t, std::string>>;

class TextEncoder final : private Consumer {
 public:
  static constexpr size_t kAllIds = ~size_t{0} / 4;

  // The encoder appends to the workspace's `ids`. With `aligned` it also computes offsets, and
  // appends to `marks` and `blanks`.
  TextEncoder(const Engine& engine, const Parsing& parsing, Workspace& workspace, bool aligned,
              MatchedTexts* matched_texts = nullptr)
      : engine_(engine),
        model_(engine.model()),
        parsing_(parsing),
        cache_(workspace.cache),
        spare_entries_(workspace.spare_entries),
        scratch_(workspace.scratch),
        aligned_(aligned),
        matched_texts_(matched_texts) {}

  // These encode a part, and set its `first`, `count` and `complete`. `encode` may stop once it
  // probably has `wanted` ids. `encode_end` encodes a suffix of the text that probably has `wanted`
  // ids.
  void encode(Part& part, size_t wanted = kAllIds);
  void encode_end(Part& part, size_t wanted);

  // Like `encode`, but a short text is queued with others, because a model is much faster on many
  // words at once. The part's result is ready after the next `encode` or `finish`.
  void gather(Part& part);
  void finish();

  // Encodes the next chunk of the current text. It must start at a cut point, and end at one or, if
  // it is `unfinished`, at a stop.
  void encode_chunk(const Source& source, size_t begin, size_t end, bool unfinished = false) {
    engine_.pipeline().walk({source, begin, end, aligned_ ? &next_origin_ : nullptr, unfinished},
                            parsing_, *this, scratch_.pipeline);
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
  size_t settled_size(Word start) override { return model_.settled_size(start, scratch_.model); }
  bool encode_from(Part& part, size_t begin, size_t wanted);
  void close(Part& part);
  void reset_carry() {
    carry_ = 0;
    deferred_from_ = scratch_.ids.size();
  }

  void set_ids(size_t index, IdRun run);
  void look_up(const WordGroup& group);
  size_t search_log(const WordGroup& group, size_t missed);
  void run_model(const WordGroup& group, size_t unknown);
  void run_exact_path(Word word, size_t index, Found& found);
  void carry_to(Word word);
  void emit(size_t begin, size_t end);
  void emit_carrying(const WordGroup& group, bool one_word);
  void update_cache();
  void align(Text text, const WordGroup& group, bool one_word);
  void align_exactly(Text word, size_t index, size_t first);

  const Engine& engine_;
  const Model& model_;
  const Parsing& parsing_;
  WordCache::Access& cache_;
  ShortWords::Entry* spare_entries_;
  Workspace::Scratch& scratch_;
  bool aligned_;
  MatchedTexts* matched_texts_;
  bool gathering_ = false;
  // The index of the current part's first id.
  size_t first_id_ = 0;
  // Unigram's running score, for a model whose sum continues from word to word.
  double carry_ = 0;
  // The index of the first id whose score has not been added to `carry_` yet.
  size_t deferred_from_ = scratch_.ids.size();
  // For a model that `takes_parts`: the position in the text up to which `carry_` is computed.
  const char* carried_to_ = nullptr;
  u32 next_word_ = 0;
  u32 next_origin_ = 0;
  bool after_added_ = false;

  // The remaining fields describe the current group of words. For each word, these are the entry
  // with its ids and, if it took the exact path, the running score before it.
  const ShortWords::Entry* entries_[kGroupWords];
  double carries_[kGroupWords];
  // The indices in the group of the words that missed the cache.
  u16 missed_[kGroupWords];
  // The distinct words that missed the cache, and the model's result for each.
  std::span<Word> missed_words_;
  Found found_[kGroupWords];
};

}  // namespace piecemill
