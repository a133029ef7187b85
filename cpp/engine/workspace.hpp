// One thread's buffers, which also hold a call's results until the call returns.
#pragma once

#include "engine/pipeline.hpp"
#include "models/model.hpp"
#include "tables/word_cache.hpp"

namespace piecemill {

// The numbers of spaces at a token's start and end, for trimming its offsets.
struct Blanks {
  u32 leading, trailing;
};

// A token's offsets in the original text, and the index of its word.
struct TokenMark {
  u32 start, end, word;
};

// The range of a text that one task encodes. Its `count` ids start at index `first` in the
// workspace of thread `worker`.
struct Part {
  Source source;
  u32 begin, end;
  u32 worker;
  u32 count;
  size_t first;
  // False if encoding stopped early because it had enough ids.
  bool complete;
};

// One text of a row, as a range of Parts. Of those parts' ids, truncation skips the first `skipped`
// and keeps the next `count`.
struct Body {
  size_t first_part, end_part;
  size_t skipped, count;
};

// One task of a batch: a range of rows or, if that is empty, one part of a text in `first_row`.
struct Share {
  size_t first_row, end_row;
  size_t part, side;
  // Whether other tasks encode some of these rows' text, so that the rows are truncated afterwards.
  bool waits;
  // The rows' total and greatest lengths, and the total length of all earlier rows.
  size_t total = 0, longest = 0, before = 0;
};

// The words of several short texts, which then go through the cache and the model as one group.
struct Gathered {
  // A separator before each stretch of text that was pre-tokenized on its own. It is never in
  // UTF-8.
  static constexpr u8 kBreak = 0xFF;
  // Something that happens just before the word at index `word`: the end of `part` or, if `part` is
  // null, the added token `id`.
  struct Event {
    u32 word, id;
    Part* part;
  };

  Buffer<u8> text;
  Cuts cuts;
  Buffer<Event> events;
};

// One thread's memory for one engine. It is reused from call to call, so that calls rarely
// allocate.
struct Workspace {
  // Frees whatever a huge call has left behind.
  void shrink() {
    constexpr size_t kKeptBytes = size_t{32} << 20;
    if (scratch.bytes > kKeptBytes) scratch = {};
  }

  struct Scratch {
    PipelineScratch pipeline;
    ModelScratch model;
    Gathered gathered;
    // A group's distinct cache misses, and the model's ids for them.
    Buffer<Word> missed_words;
    Buffer<u32> missed_ids;
    // For a word that is encoded again, to get its spans or its score.
    Buffer<u32> repeated_ids;
    Buffer<Span> spans;
    // The results, one text after another.
    Buffer<u32> ids;
    Buffer<TokenMark> marks;
    Buffer<Blanks> blanks;
    // For the calling thread's bookkeeping.
    Buffer<Part> parts;
    Buffer<Body> bodies;
    Buffer<Share> shares;
    Buffer<u32> row;
    double units_per_id = 2;
    // An upper bound on the bytes that these buffers hold, as counted by GrowthMeter.
    size_t bytes = 0;
  } scratch;

  WordCache::Access cache;
  // Entries for the words of a group that are not in the cache's table of short words.
  ShortWords::Entry spare_entries[kProbedWords];
};

// Adds to a workspace's `bytes` however much this thread's Buffers grow during the meter's
// lifetime.
class GrowthMeter {
 public:
  explicit GrowthMeter(Workspace& workspace) : bytes_(workspace.scratch.bytes) {}
  GrowthMeter(const GrowthMeter&) = delete;
  GrowthMeter& operator=(const GrowthMeter&) = delete;
  ~GrowthMeter() { bytes_ += buffer_bytes_added - before_; }

 private:
  size_t& bytes_;
  size_t before_ = buffer_bytes_added;
};

}  // namespace piecemill
