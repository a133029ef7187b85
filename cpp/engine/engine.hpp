// A tokenizer's immutable tables, and the workspaces that threads borrow to run it.
#pragma once

#include "base/seats.hpp"
#include "base/thread_pool.hpp"
#include "engine/pipeline.hpp"
#include "models/model.hpp"
#include "tables/word_cache.hpp"

namespace piecemill {

// How many spaces open and close a token, for trimming its offsets.
struct Blanks {
  u32 leading, trailing;
};

// Where a token came from.
struct Mark {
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

// One thread's memory for one engine. It lasts from call to call, so that calls allocate nothing.
struct Workspace {
  // A byte-level model's misses cost the most, and its tables are the smallest.
  explicit Workspace(const Model& model) : cache(model.vocab().spelling.bytes ? 17 : 16) {}

  // Frees whatever a huge call has left behind.
  void shrink();

  WordCache cache;
  struct Scratch {
    PipelineScratch pipeline;
    ModelScratch model;
    Buffer<Word> missed_words;
    Buffer<u32> missed_ids;
    Buffer<Span> spans;
    // The results, one text after another.
    Buffer<u32> ids;
    Buffer<Mark> marks;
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

class Engine {
 public:
  // `trims` is as in the spec's template. `whitespace` matters only if there are any.
  Engine(Pipeline pipeline, std::shared_ptr<const Model> model, std::vector<bool> trims,
         CharTable whitespace, u32 threads);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() = default;

  const Pipeline& pipeline() const { return pipeline_; }
  const Model& model() const { return *model_; }
  const std::vector<bool>& trims() const { return trims_; }
  u32 threads() const { return threads_; }
  Blanks blanks_of(u32 id) const { return blanks_[id]; }
  Blanks blanks_in(std::string_view spelled) const;

  // A workspace that no other thread has, for as long as this lives.
  class Loan : public Seats<Workspace>::Lease {
   public:
    Loan() = default;
    // A helper gets the same one back, with its warm cache, if it gives the same `seat`.
    Loan(const Engine& engine, u32 seat) : Loan(engine.seats_.borrow(seat, engine.model())) {}
    Loan(Loan&&) noexcept = default;
    Loan& operator=(Loan&&) noexcept = default;
    ~Loan();

   protected:
    explicit Loan(Seats<Workspace>::Lease borrowed);
  };

  // The calling thread's loan, for a whole call.
  struct OwnLoan : Loan {
    explicit OwnLoan(const Engine& engine)
        : Loan(engine.seats_.borrow_own(engine.model())), meter(*get()) {}
    Meter meter;
  };

 private:
  Pipeline pipeline_;
  std::shared_ptr<const Model> model_;
  std::vector<bool> trims_;
  CharTable whitespace_;
  std::vector<Blanks> blanks_;
  u32 threads_;
  mutable Seats<Workspace> seats_;
};

}  // namespace piecemill
