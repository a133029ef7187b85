// Encodes the rows of one call, where a row is a text or a pair of texts. Batch spreads the texts
// over threads, truncates each row, adds the post-processor's special tokens and pads the result.
#pragma once

#include "engine/text_encoder.hpp"

namespace piecemill {

// The options of one call. `piecemill.rows.plan.Plan` explains each field.
struct Plan {
  static constexpr i32 kFirst = -1;
  static constexpr i32 kSecond = -2;
  static constexpr size_t kNoBudget = TextEncoder::kAllIds;
  enum class Truncation : u8 { kLongestFirst, kOnlyFirst, kOnlySecond };
  // One item of the post-processor: a special token's id, or kFirst or kSecond for a text's ids.
  struct Slot {
    i32 id, type_id;
  };

  // Stores or opens only the fields that do not depend on a call's `max_length` or on its allowed
  // special tokens.
  void transfer_post_processor(Archive& archive, bool paired);

  std::vector<Slot> slots;
  size_t fixed_slots = 0;
  Parsing parsing;
  // How many ids a row's texts may have together: `max_length` minus the `fixed_slots`.
  size_t budget = kNoBudget;
  Truncation truncation = Truncation::kLongestFirst;
  bool keep_end = false;
  bool all_opening = false;
  bool trim_offsets = true;
  u32 opening_id = kNoId;
  u32 closing_id = kNoId;
  // An upper limit. The engine's own number of threads also applies.
  u32 threads = kMostThreads;
};

// How rows become rectangular arrays, as `piecemill.rows.plan.Padding`.
struct Padding {
  i32 pad_id = 0;
  i32 pad_type_id = 0;
  bool on_left = false;
  // The minimum width, which grows to fit the longest row and is then rounded up to `multiple`.
  size_t width = 0;
  size_t multiple = 1;
};

// Thrown when one of a row's texts has a lone surrogate or invalid UTF-8.
struct MalformedRow : std::exception {
  MalformedRow(size_t index, bool in_second) : row(index), second(in_second) {}
  size_t row;
  bool second;
};

class Batch {
 public:
  struct Texts {
    std::span<const Source> first;
    // Empty unless the rows are pairs. If `first` has only one text, it is paired with each of
    // these.
    std::span<const Source> second;
    size_t rows;

    const Source& at(size_t row, size_t side) const { return (side == 0 ? first : second)[row]; }
    // 1 if the rows share their first text.
    size_t first_own_side() const { return size_t{first.size() < rows}; }
  };

  // The output arrays. All but `ids` may be null.
  template <class Int>
  struct Out {
    Int* ids;
    Int* type_ids;
    Int* offsets;
    Int* words;

    Out from(size_t at) const {
      const auto moved = [](Int* column, size_t by) {
        return column != nullptr ? column + by : nullptr;
      };
      return {moved(ids, at), moved(type_ids, at), moved(offsets, at * 2), moved(words, at)};
    }
  };

  // With `aligned`, each token's offsets and word index are computed too.
  Batch(const Engine& engine, const Plan& plan, bool aligned)
      : engine_(engine), plan_(plan), aligned_(aligned), own_(engine) {}

  // Estimates how many characters must be encoded. It stops counting once it passes `enough`.
  size_t estimate(const Texts& texts, size_t enough) const;

  // A shortcut for one short text, which skips the bookkeeping of `run` and returns the finished
  // row. Returns nothing if the text is too long, or if the row may need truncation or
  // `drop_repeats`.
  std::optional<std::span<const i32>> run_short(const Source& source);

  // Encodes every row.
  void run(const Texts& texts);

  size_t length(size_t row) const {
    return text_of(row, 0).count + (sides_ == 2 ? text_of(row, 1).count : 0) + plan_.fixed_slots;
  }
  size_t first_length(size_t row) const { return text_of(row, 0).count; }
  size_t total_length() const { return total_length_; }

  // For UTF-8 texts: from now on, offsets are written in bytes rather than characters.
  void count_offsets_in_bytes() { byte_offsets_ = true; }

  // Writes one row to `out`, and returns its length.
  template <class Int>
  size_t write(size_t row, const Out<Int>& out) const;

  // These write all rows, on several threads if there is enough work. `bounds` receives the offset
  // of each row, followed by the total length. `first_lengths` and `mask` may be null. If `out.ids`
  // is null, `write_ragged` writes only the bounds and lengths.
  template <class Int = i32>
  void write_ragged(i64* bounds, i32* first_lengths, Out<Int> out) const;
  size_t padded_width(const Padding& padding) const;
  template <class Int>
  void write_padded(const Padding& padding, Out<Int> out, Int* mask) const;

  // A scratch buffer for the caller, which is valid as long as the batch is.
  Buffer<u32>& spare() const { return own_->scratch.row; }

 private:
  Body& text_of(size_t row, size_t side) const {
    return own_->scratch.bodies[(row * sides_) + side];
  }
  Workspace& workspace(u32 worker) const {
    return *(worker == 0 ? own_.get() : workers_[worker].get());
  }
  // Calls visit(share) for every share, in parallel. `cells` is roughly how many numbers will be
  // written.
  void for_shares(size_t cells, const std::function<void(const Share&)>& visit) const;
  bool stops_early(size_t units) const;
  size_t work_in(size_t units) const;
  void choose_threads(size_t work);
  void note_finish() const;
  bool divides(const Source& source) const;
  void share_text(const Source& source, size_t row, size_t side);
  void share_rows(const Texts& texts, size_t work);
  void encode_partly(TextEncoder& encoder, Part& part, size_t enough) const;
  void encode_part(TextEncoder& encoder, Part& part, size_t enough, bool gathers) const;
  void encode_share(const Texts& texts, Share& share, u32 worker);
  bool measure(Body& body, bool opens, bool closes) const;
  void drop_repeats(Body& body, bool opens, bool closes) const;
  void fit(size_t row, u32 worker);
  void fit_rows(Share& share, u32 worker);
  template <class Visit>
  void for_slices(const Body& body, const Visit& visit) const;
  template <class Int>
  void write_marks(const Body& body, Out<Int> out) const;

  const Engine& engine_;
  const Plan& plan_;
  bool aligned_;
  size_t rows_ = 0;
  // The number of texts in a row.
  size_t sides_ = 1;
  size_t total_length_ = 0;
  size_t longest_ = 0;
  bool byte_offsets_ = false;
  // Whether there is enough work for helpers that are already awake.
  bool sizeable_ = false;
  u32 threads_ = 1;
  Afterwards afterwards_ = Afterwards::kSleep;
  Engine::CallerLease own_;
  std::vector<Engine::WorkspaceLease> workers_;
};

// A text's kept ids may be spread over several parts. For each part that has some, this calls
// visit(its worker's scratch, index of the first id, number of ids, number of ids visited before).
template <class Visit>
void Batch::for_slices(const Body& body, const Visit& visit) const {
  size_t skip = body.skipped;
  size_t left = body.count;
  for (size_t index = body.first_part; left > 0; ++index) {
    const Part& part = own_->scratch.parts[index];
    const size_t skipped = std::min<size_t>(skip, part.count);
    const size_t count = std::min(left, part.count - skipped);
    if (count > 0)
      visit(workspace(part.worker).scratch, part.first + skipped, count, body.count - left);
    skip -= skipped;
    left -= count;
  }
}

}  // namespace piecemill
