// One call's rows: spreads their texts over threads, cuts them to the budget, fills the template.
#pragma once

#include "engine/text_encoder.hpp"

namespace piecemill {

// As `piecemill.rows.plan.Plan`.
struct Plan {
  static constexpr i32 kFirst = -1;
  static constexpr i32 kSecond = -2;
  static constexpr size_t kNoBudget = TextEncoder::kAllIds;
  enum class Truncation : u8 { kLongestFirst, kOnlyFirst, kOnlySecond };
  struct Slot {
    i32 id, type_id;
  };

  // Stores only the fields that do not depend on a call's limit or its special tokens.
  void transfer_template(Archive& archive, bool paired);

  std::vector<Slot> slots;
  size_t fixed_slots = 0;
  Parsing parsing;
  size_t budget = kNoBudget;
  Truncation truncation = Truncation::kLongestFirst;
  bool keep_end = false;
  bool all_opening = false;
  bool trim_offsets = true;
  u32 opening_id = kNoId;
  u32 closing_id = kNoId;
  // The engine may have fewer.
  u32 threads = kMostThreads;
};

// How rows become rectangular arrays, as `piecemill.rows.plan.Padding`.
struct Padding {
  i32 pad_id = 0;
  i32 pad_type_id = 0;
  bool on_left = false;
  // The least width, which a longer row widens, and what that is rounded up to a multiple of.
  size_t width = 0;
  size_t multiple = 1;
};

// A row has a text that is not well formed.
struct MalformedRow : std::exception {
  MalformedRow(size_t index, bool in_second) : row(index), second(in_second) {}
  size_t row;
  bool second;
};

class Batch {
 public:
  struct Texts {
    std::span<const Source> first;
    // Empty where there are no pairs. If there is one first text, it goes with each of these.
    std::span<const Source> second;
    size_t rows;
  };

  // Where a row's columns go. Any but `ids` may be null.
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

  Batch(const Engine& engine, const Plan& plan, bool aligned)
      : engine_(engine), plan_(plan), aligned_(aligned), own_(engine) {}

  // Roughly how many characters the texts need encoded, counted no further than `enough`.
  size_t estimate(const Texts& texts, size_t enough) const;

  // The whole row of one short text, which is spared the bookkeeping of `run`. None if the text is
  // longer, or the row needs more than its template.
  std::optional<std::span<const i32>> run_short(const Source& source);

  // Encodes every row.
  void run(const Texts& texts);

  size_t length(size_t row) const {
    return kept(row, 0).count + kept(row, 1).count + plan_.fixed_slots;
  }
  size_t first_length(size_t row) const { return kept(row, 0).count; }

  // For UTF-8 texts: from now on, offsets are written in bytes rather than characters.
  void count_offsets_in_bytes() { byte_offsets_ = true; }

  // Returns the row's length.
  template <class Int>
  size_t write(size_t row, const Out<Int>& out) const;

  // These write all rows, on several threads if there is enough to do. `bounds` has where each row
  // starts, and then their end. The mask may be null.
  template <class Int = i32>
  void write_ragged(const i64* bounds, Out<Int> out) const;
  size_t padded_width(const Padding& padding) const;
  template <class Int>
  void write_padded(const Padding& padding, Out<Int> out, Int* mask) const;

  // A buffer that lasts as long as the batch.
  Buffer<u32>& spare() const { return own_->scratch.row; }

 private:
  const Body& kept(size_t row, size_t side) const { return own_->scratch.bodies[(row * 2) + side]; }
  Workspace& workspace(u32 worker) const {
    return *(worker == 0 ? own_.get() : helpers_[worker].get());
  }
  // Calls visit(first row, end row) for all rows.
  void for_rows(size_t cells, const std::function<void(size_t, size_t)>& visit) const;
  bool stops_early(size_t units) const;
  size_t work_in(size_t units) const;
  Body add_text(const Source& source);
  void encode_partly(TextEncoder& encoder, Part& part, size_t enough) const;
  void encode_task(size_t begin, size_t end, u32 worker, size_t enough);
  void encode_parts();
  bool measure(Body& body, bool opens, bool closes) const;
  void drop_repeats(Body& body, bool opens, bool closes) const;
  void fit(size_t row, Body& first, Body& second);
  template <class Visit>
  void for_stretches(const Body& body, const Visit& visit) const;
  template <class Int>
  void write_marks(const Body& body, Out<Int> out) const;

  const Engine& engine_;
  const Plan& plan_;
  bool aligned_;
  size_t rows_ = 0;
  bool paired_ = false;
  bool byte_offsets_ = false;
  size_t work_ = 0;
  u32 threads_ = 1;
  Engine::CallerLease own_;
  std::vector<Engine::WorkspaceLease> helpers_;
};

template <class Visit>
void Batch::for_stretches(const Body& body, const Visit& visit) const {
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
