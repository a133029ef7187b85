#include "engine/batch.hpp"

#include <string>

namespace piecemill {
namespace {

// Sizes here are in a Source's code units. A call uses one thread for each kUnitsPerSleeper,
// because waking a helper takes tens of microseconds. While calls come back to back the helpers
// stay awake, and kUnitsPerSpinner is enough.
constexpr size_t kUnitsPerSleeper = 50000;
constexpr size_t kUnitsPerSpinner = 6000;
// `run_short` encodes a text of up to this size, as one chunk.
constexpr size_t kShortUnits = 4096;
// A long text is divided among threads in parts of about this size.
constexpr size_t kPartUnits = 32768;
// The fixed cost of a text, as an equivalent number of code units.
constexpr size_t kUnitsPerText = 32;

// The typical number of code units per token.
constexpr size_t kUnitsPerId = 4;
// The minimum amount of work in one task for the thread pool.
constexpr size_t kSmallestTask = 2048;

// When this thread last finished work that awake helpers could have shared.
// NOLINTNEXTLINE(*-throwing-static-initialization)
thread_local std::chrono::steady_clock::time_point last_finished;

}  // namespace

// Whether to encode, on one thread, only as much of a text as truncation will keep. The alternative
// is to encode all of it, possibly on many threads. Truncation on the left means starting in the
// middle, which is not possible with offsets or with Unigram's running score.
bool Batch::stops_early(size_t units) const {
  if (plan_.budget >= kPartUnits && plan_.budget >= units / (2 * kUnitsPerId)) return false;
  return !plan_.keep_end || (!aligned_ && !engine_.model().carries());
}

size_t Batch::work_in(size_t units) const {
  const bool partly = stops_early(units) && engine_.pipeline().allows_chunks();
  return (partly ? std::min(units, plan_.budget * kUnitsPerId) : units) + kUnitsPerText;
}

size_t Batch::estimate(const Texts& texts, size_t enough) const {
  size_t work = 0;
  for (const auto& side : {texts.first, texts.second}) {
    for (size_t row = 0; row < side.size() && work <= enough; ++row)
      work += work_in(side[row].size);
  }
  return work;
}

void Batch::choose_threads(size_t work) {
  if (work < 2 * kUnitsPerSpinner) return;
  sizeable_ = true;
  const bool back_to_back = std::chrono::steady_clock::now() - last_finished < kSpinTime;
  afterwards_ = back_to_back ? Afterwards::kSpin : Afterwards::kSleep;
  threads_ = static_cast<u32>(
      std::clamp<size_t>(work / (back_to_back ? kUnitsPerSpinner : kUnitsPerSleeper), 1,
                         std::min(engine_.threads(), plan_.threads)));
  if (threads_ > 1) workers_.resize(threads_);
}

void Batch::note_finish() const {
  if (sizeable_) last_finished = std::chrono::steady_clock::now();
}

// Offsets and Unigram's running score depend on all the earlier text, so they need one part.
bool Batch::divides(const Source& source) const {
  return source.size > 2 * kPartUnits && threads_ > 1 && !stops_early(source.size) && !aligned_ &&
         !engine_.model().carries();
}

// Gives each part of a text a task of its own, rather than leaving it to the task of its row.
void Batch::share_text(const Source& source, size_t row, size_t side) {
  Workspace::Scratch& scratch = own_->scratch;
  const size_t first = scratch.parts.size();
  u32 begin = 0;
  do {
    const auto end = static_cast<u32>(
        divides(source) ? engine_.pipeline().next_cut(source, begin + kPartUnits) : source.size);
    scratch.shares.push({row, row, scratch.parts.size(), side, false});
    scratch.parts.push({source, std::exchange(begin, end), end, 0, 0, 0, true});
  } while (begin < source.size);
  text_of(row, side) = {first, scratch.parts.size(), 0, 0};
}

// Divides the rows into tasks. These shrink towards the end, so that threads finish together. Only
// the calling thread can do this, so everything else about a row is left to its task.
void Batch::share_rows(const Texts& texts, size_t work) {
  Buffer<Share>& shares = own_->scratch.shares;
  const size_t first_side = texts.first_own_side();
  if (first_side == 1) share_text(texts.first[0], 0, 0);
  for (size_t row = 0; row < rows_;) {
    const size_t first_row = row;
    const size_t wanted = threads_ > 1
                              ? std::clamp<size_t>(work / threads_ / 2, kSmallestTask, kPartUnits)
                              : kPartUnits;
    size_t size = 0;
    for (; row < rows_ && size < wanted; ++row) {
      for (size_t side = first_side; side < sides_; ++side)
        size += work_in(texts.at(row, side).size);
    }
    const size_t index = shares.size();
    shares.push({first_row, row, 0, 0, first_side == 1});
    // A text that is long enough to divide fills a task, so it can only be in the last row.
    for (size_t side = first_side; side < sides_; ++side) {
      if (!divides(texts.at(row - 1, side))) continue;
      share_text(texts.at(row - 1, side), row - 1, side);
      shares[index].waits = true;
    }
    work -= std::min(work, size);
  }
}

// Encodes more and more of a text until it has `enough` ids, not counting any that `drop_repeats`
// would remove.
void Batch::encode_partly(TextEncoder& encoder, Part& part, size_t enough) const {
  for (size_t wanted = enough;; wanted *= 3) {
    plan_.keep_end ? encoder.encode_end(part, wanted) : encoder.encode(part, wanted);
    if (part.complete) return;
    const auto index = static_cast<size_t>(&part - own_->scratch.parts.data());
    Body body{index, index + 1, 0, part.count};
    drop_repeats(body, true, true);
    if (body.count >= enough) return;
  }
}

// The part's result is ready after the encoder's `finish`. With `gathers`, more parts will follow.
void Batch::encode_part(TextEncoder& encoder, Part& part, size_t enough, bool gathers) const {
  if (part.source.size > enough && stops_early(part.source.size)) {
    encode_partly(encoder, part, enough);
  } else {
    gathers ? encoder.gather(part) : encoder.encode(part);
  }
}

void Batch::encode_share(const Texts& texts, Share& share, u32 worker) {
  Buffer<Part>& parts = own_->scratch.parts;
  TextEncoder encoder(engine_, plan_.parsing, workspace(worker), aligned_);
  // One id more than the budget is enough to show that a text must be truncated.
  const size_t enough = plan_.budget + 1;
  const bool gathers = (share.end_row - share.first_row) * sides_ > 1;
  size_t row = share.first_row;
  size_t side = share.side;
  try {
    if (row == share.end_row) {
      Part& part = parts[share.part];
      part.worker = worker;
      encode_part(encoder, part, enough, false);
    }
    for (; row < share.end_row; ++row) {
      for (side = texts.first_own_side(); side < sides_; ++side) {
        const Source& source = texts.at(row, side);
        if (row + 1 < share.end_row) {
          const Source& next = texts.at(row + 1, side);
          next.prefetch_range(0, next.size);
        }
        if (divides(source)) continue;
        const size_t index = (row * sides_) + side;
        text_of(row, side) = {index, index + 1, 0, 0};
        encode_part(encoder, parts[index] = {source, 0, source.size, worker, 0, 0, true}, enough,
                    gathers);
      }
    }
  } catch (const MalformedText&) {
    throw MalformedRow(row, side == 1);
  }
  encoder.finish();
  if (!share.waits) fit_rows(share, worker);
}

void Batch::fit_rows(Share& share, u32 worker) {
  size_t total = 0;
  size_t longest = 0;
  for (size_t row = share.first_row; row < share.end_row; ++row) {
    fit(row, worker);
    total += length(row);
    longest = std::max(longest, length(row));
  }
  share.total = total;
  share.longest = longest;
}

// Sets `body.count` to the text's number of ids, after `drop_repeats`. Returns false if encoding
// stopped early, in which case the count is only a lower bound.
bool Batch::measure(Body& body, bool opens, bool closes) const {
  body.skipped = body.count = 0;
  bool complete = true;
  for (size_t index = body.first_part; index < body.end_part; ++index) {
    body.count += own_->scratch.parts[index].count;
    complete &= own_->scratch.parts[index].complete;
  }
  drop_repeats(body, opens, closes);
  return complete;
}

// Drops `opening_id` from the start of a text and `closing_id` from its end, as the post-processor
// adds them itself. `opens` and `closes` say whether the text is first or last in its row.
void Batch::drop_repeats(Body& body, bool opens, bool closes) const {
  const auto is_at = [&](u32 wanted, size_t at) {
    u32 id = kNoId;
    for_slices({body.first_part, body.end_part, body.skipped + at, 1},
               [&](const auto& scratch, size_t first, size_t, size_t) { id = scratch.ids[first]; });
    return id == wanted;
  };
  opens &= plan_.opening_id != kNoId;
  closes &= plan_.closing_id != kNoId;
  for (; opens && body.count > 0 && is_at(plan_.opening_id, 0); --body.count) ++body.skipped;
  while (closes && body.count > 0 && is_at(plan_.closing_id, body.count - 1)) --body.count;
}

// Truncates a row's texts to the budget.
void Batch::fit(size_t row, u32 worker) {
  using Truncation = Plan::Truncation;
  const bool paired = sides_ == 2;
  Body none{};
  Body& first = text_of(row, 0);
  Body& second = paired ? text_of(row, 1) : none;
  const size_t budget = plan_.budget;
  const bool first_complete = measure(first, true, !paired);
  const bool second_complete = !paired || measure(second, false, true);
  if (first.count + second.count <= budget) return;
  size_t keep[2] = {first.count, second.count};
  if (budget == 0) {
    keep[0] = keep[1] = 0;
  } else if (!paired || plan_.truncation != Truncation::kLongestFirst) {
    const size_t side = plan_.truncation == Truncation::kOnlySecond ? 1 : 0;
    if (keep[1 - side] >= budget) {
      throw std::invalid_argument(
          "row " + std::to_string(row) +
          " cannot be cut to max_length: the text that may be cut is too short");
    }
    keep[side] = budget - keep[1 - side];
  } else {
    // With an odd budget, the longer text keeps the extra id. To be sure which text is longer, the
    // one that seems shorter must have been encoded to its end.
    const size_t shorter = first.count > second.count ? 1 : 0;
    if (budget % 2 == 1 && !(shorter == 0 ? first_complete : second_complete)) {
      // Encode more of it in this row's own part, because other rows may share the existing one.
      const size_t index = (row * 2) + shorter;
      Part& part = own_->scratch.parts[index] =
          own_->scratch.parts[text_of(row, shorter).first_part];
      part.worker = worker;
      text_of(row, shorter) = {index, index + 1, 0, 0};
      try {
        TextEncoder encoder(engine_, plan_.parsing, workspace(worker), aligned_);
        encode_part(encoder, part, 2 * (keep[1 - shorter] + 1), false);
      } catch (const MalformedText&) {
        throw MalformedRow(row, shorter == 1);
      }
      fit(row, worker);
      return;
    }
    keep[shorter] = std::min(keep[shorter], budget / 2);
    keep[1 - shorter] = budget - keep[shorter];
  }
  for (Body* text : {&first, &second}) {
    const size_t count = keep[text == &second ? 1 : 0];
    if (plan_.keep_end) text->skipped += text->count - count;
    text->count = count;
  }
  drop_repeats(first, true, !paired);
  drop_repeats(second, false, true);
}

std::optional<std::span<const i32>> Batch::run_short(const Source& source) {
  const bool repeats = plan_.opening_id != kNoId || plan_.closing_id != kNoId;
  if (source.size > std::min(kShortUnits, plan_.budget) || repeats) return {};
  Buffer<u32>& ids = own_->scratch.ids;
  for (const Plan::Slot slot : plan_.slots) {
    if (slot.id >= 0) {
      ids.push(static_cast<u32>(slot.id));
    } else if (source.size > 0) {
      TextEncoder(engine_, plan_.parsing, *own_.get(), false).encode_chunk(source, 0, source.size);
    }
  }
  if (ids.size() - plan_.fixed_slots > plan_.budget) {
    ids.clear();
    return {};
  }
  return {{reinterpret_cast<const i32*>(ids.data()), ids.size()}};
}

void Batch::run(const Texts& texts) {
  Workspace::Scratch& scratch = own_->scratch;
  rows_ = texts.rows;
  sides_ = texts.second.empty() ? 1 : 2;
  // Each text has a part at its own index. The parts that `share_text` makes come after those.
  scratch.parts.resize(rows_ * sides_);
  scratch.bodies.resize(rows_ * sides_);
  scratch.shares.clear();
  const size_t work = estimate(texts, Plan::kNoBudget);
  choose_threads(work);
  share_rows(texts, work);
  const auto task = [&](size_t number, u32 worker) {
    if (worker > 0 && workers_[worker].get() == nullptr)
      workers_[worker] = Engine::WorkspaceLease(engine_, worker);
    std::optional<GrowthMeter> meter;
    if (worker > 0) meter.emplace(workspace(worker));
    encode_share(texts, scratch.shares[number], worker);
  };
  // The helpers stay awake to write the rows.
  scratch.shares.size() == 1 ? task(0, 0)
                             : run_tasks(scratch.shares.size(), threads_, task, Afterwards::kSpin);

  // If all rows have the same first text, it was encoded for row 0.
  for (size_t row = texts.first.size(); row < rows_; ++row) text_of(row, 0) = text_of(0, 0);
  for (Share& share : scratch.shares) {
    if (share.waits) fit_rows(share, 0);
    share.before = std::exchange(total_length_, total_length_ + share.total);
    longest_ = std::max(longest_, share.longest);
  }
  note_finish();
}

}  // namespace piecemill
