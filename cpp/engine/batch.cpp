#include "engine/batch.hpp"

#include <string>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace piecemill {
namespace {

// Sizes here are in a Source's code units. Less text than this is not worth waking a worker for.
constexpr size_t kParallelUnits = 6000;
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

// The number of threads that are inside a large call, in any engine. Worker threads only help if
// these leave some CPUs idle.
std::atomic<u32> busy_callers{0};

#ifndef _WIN32
// The parent's calling threads do not exist in a forked child.
// NOLINTNEXTLINE(*-throwing-static-initialization)
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { busy_callers = 0; });
#endif

struct Busy {
  Busy() : others(busy_callers++) {}
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { --busy_callers; }
  u32 others;
};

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

Body Batch::add_text(const Source& source) {
  Buffer<Part>& parts = own_->scratch.parts;
  const size_t first = parts.size();
  // Offsets and Unigram's running score depend on all the earlier text, so they need one part.
  const bool divisible = source.size > 2 * kPartUnits && !stops_early(source.size) && !aligned_ &&
                         !engine_.model().carries();
  u32 begin = 0;
  do {
    const auto end = static_cast<u32>(
        divisible ? engine_.pipeline().next_cut(source, begin + kPartUnits) : source.size);
    parts.push({source, std::exchange(begin, end), end, 0, 0, 0, true});
  } while (begin < source.size);
  work_ += work_in(source.size);
  return {first, parts.size(), 0, 0};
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

void Batch::encode_task(size_t begin, size_t end, u32 worker, size_t enough) {
  Buffer<Part>& parts = own_->scratch.parts;
  const auto cache =
      work_ < kParallelUnits ? engine_.borrow_own_cache() : engine_.borrow_cache(worker);
  TextEncoder encoder(engine_, plan_.parsing, workspace(worker), *cache.get(), aligned_);
  size_t index = begin;
  try {
    for (; index < end; ++index) {
      Part& part = parts[index];
      part.worker = worker;
      if (const Part* next = &part + 1; index + 1 < end)
        next->source.prefetch_range(next->begin, next->end);
      if (part.source.size > enough && stops_early(part.source.size)) {
        encode_partly(encoder, part, enough);
      } else {
        end - begin > 1 ? encoder.gather(part) : encoder.encode(part);
      }
    }
  } catch (const MalformedText&) {
    const Buffer<Body>& bodies = own_->scratch.bodies;
    const auto holds = [&](const Body& body) {
      return body.first_part <= index && index < body.end_part;
    };
    const auto side = static_cast<size_t>(std::ranges::find_if(bodies, holds) - bodies.begin());
    throw MalformedRow(side / 2, side % 2 == 1);
  }
  encoder.finish();
}

void Batch::encode_parts() {
  const Buffer<Part>& parts = own_->scratch.parts;
  // One id more than the budget is enough to show that a text must be truncated.
  const size_t enough = plan_.budget + 1;
  if (work_ < kParallelUnits || parts.size() == 1) {
    encode_task(0, parts.size(), 0, enough);
    return;
  }
  const Busy busy;
  const u32 cpus = allowed_cpus();
  threads_ =
      std::min({engine_.threads(), plan_.threads, busy.others < cpus ? cpus - busy.others : 1});
  workers_.resize(threads_);
  // Tasks shrink towards the end, so that threads finish together.
  std::vector<size_t> starts{0};
  size_t left = work_;
  size_t size = 0;
  for (size_t index = 0; index < parts.size(); ++index) {
    size += work_in(parts[index].end - parts[index].begin);
    if (size >= std::clamp<size_t>(left / threads_ / 4, kSmallestTask, kPartUnits) ||
        index + 1 == parts.size()) {
      starts.push_back(index + 1);
      left -= std::min(left, std::exchange(size, 0));
    }
  }
  const auto task = [&](size_t number, u32 worker) {
    if (worker > 0 && workers_[worker].get() == nullptr)
      workers_[worker] = Engine::WorkspaceLease(engine_, worker);
    std::optional<GrowthMeter> meter;
    if (worker > 0) meter.emplace(workspace(worker));
    encode_task(starts[number], starts[number + 1], worker, enough);
  };
  run_tasks(starts.size() - 1, threads_, task);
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
void Batch::fit(size_t row, Body& first, Body& second) {
  using Truncation = Plan::Truncation;
  const size_t budget = plan_.budget;
  const bool first_complete = measure(first, true, !paired_);
  const bool second_complete = !paired_ || measure(second, false, true);
  if (first.count + second.count <= budget) return;
  size_t keep[2] = {first.count, second.count};
  if (budget == 0) {
    keep[0] = keep[1] = 0;
  } else if (!paired_ || plan_.truncation != Truncation::kLongestFirst) {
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
      // Encode more of it as a new part, because other rows may share the existing one.
      Buffer<Part>& parts = own_->scratch.parts;
      Body& unsure = shorter == 0 ? first : second;
      parts.push(parts[unsure.first_part]);
      unsure = {parts.size() - 1, parts.size(), 0, 0};
      encode_task(unsure.first_part, unsure.end_part, 0, 2 * (keep[1 - shorter] + 1));
      fit(row, first, second);
      return;
    }
    keep[shorter] = std::min(keep[shorter], budget / 2);
    keep[1 - shorter] = budget - keep[shorter];
  }
  for (Body* body : {&first, &second}) {
    const size_t count = keep[body == &second ? 1 : 0];
    if (plan_.keep_end) body->skipped += body->count - count;
    body->count = count;
  }
  drop_repeats(first, true, !paired_);
  drop_repeats(second, false, true);
}

std::optional<std::span<const i32>> Batch::run_short(const Source& source) {
  const bool repeats = plan_.opening_id != kNoId || plan_.closing_id != kNoId;
  if (source.size > std::min(kShortUnits, plan_.budget) || repeats) return {};
  Buffer<u32>& ids = own_->scratch.ids;
  const auto cache = engine_.borrow_own_cache();
  for (const Plan::Slot slot : plan_.slots) {
    if (slot.id >= 0) {
      ids.push(static_cast<u32>(slot.id));
    } else if (source.size > 0) {
      TextEncoder(engine_, plan_.parsing, *own_.get(), *cache.get(), false)
          .encode_chunk(source, 0, source.size);
    }
  }
  if (ids.size() - plan_.fixed_slots > plan_.budget) {
    ids.clear();
    return {};
  }
  return {{reinterpret_cast<const i32*>(ids.data()), ids.size()}};
}

void Batch::run(const Texts& texts) {
  rows_ = texts.rows;
  paired_ = !texts.second.empty();
  own_->scratch.parts.clear();
  Body* const bodies = own_->scratch.bodies.resize(rows_ * 2);
  for (size_t row = 0; row < rows_; ++row) {
    bodies[row * 2] = row < texts.first.size() ? add_text(texts.first[row]) : bodies[0];
    bodies[(row * 2) + 1] = paired_ ? add_text(texts.second[row]) : Body{};
  }
  encode_parts();
  for (size_t row = 0; row < rows_; ++row) fit(row, bodies[row * 2], bodies[(row * 2) + 1]);
}

}  // namespace piecemill
