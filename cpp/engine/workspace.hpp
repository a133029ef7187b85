// One thread's buffers, and the results that lie in them until a call returns.
#pragma once

#include "engine/pipeline.hpp"
#include "models/model.hpp"

namespace piecemill {

// How many spaces open and close a token, for trimming its offsets.
struct Blanks {
  u32 leading, trailing;
};

// Where a token came from.
struct TokenMark {
  u32 start, end, word;
};

// A stretch of one text, and where its ids ended up.
struct Part {
  Source source;
  u32 begin, end;
  u32 worker;
  u32 count;
  size_t first;
  // False if encoding stopped early, having enough ids.
  bool complete;
};

// The ids that a row keeps of one text: `count` of those in its parts, after the first `skipped`.
struct Body {
  size_t first_part, end_part;
  size_t skipped, count;
};

// The words of several short texts, which then go through the cache and the model as one group.
struct Gathered {
  // No text has this byte. It stands before each stretch that was split by itself.
  static constexpr u8 kBreak = 0xFF;
  // What comes before some word: an added token, or with a `part` that one's end.
  struct Event {
    u32 word, id;
    Part* part;
  };

  Buffer<u8> text;
  Cuts cuts;
  Buffer<Event> events;
};

// One thread's memory for one engine. It lasts from call to call, so that calls allocate nothing.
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
    // A group's new words, and the model's ids for them.
    Buffer<Word> new_words;
    Buffer<u32> new_ids;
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
    Buffer<u32> row;
    double units_per_id = 2;
    // At least what these buffers hold, as counted by Meters.
    size_t bytes = 0;
  } scratch;
};

// Puts what this thread's buffers grow by, while it lives, down to a workspace.
class Meter {
 public:
  explicit Meter(Workspace& workspace) : bytes_(workspace.scratch.bytes) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() { bytes_ += buffer_bytes_added - before_; }

 private:
  size_t& bytes_;
  size_t before_ = buffer_bytes_added;
};

}  // namespace piecemill
