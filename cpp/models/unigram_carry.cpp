// Unigram's sums where they run on through a whole text, as SentencePiece's do.
#include <cmath>

#include "models/unigram.hpp"

namespace piecemill {

bool Unigram::carry_over(std::span<const u32> ids, size_t reach, double& carry) const {
  const double* const scores = scores_.data() + 1;
  if (!options_.float32_sums) {
    for (const u32 id : ids) carry += scores[id];
    return true;
  }
  auto sum = static_cast<float>(carry);
  float largest = std::abs(sum);
  for (const u32 id : ids) {
    sum += narrow_scores_[id + 1];
    largest = std::max(largest, std::abs(sum));
  }
  // Any position inside a word may set off the rebase, not only those on the best path.
  if (largest + (static_cast<double>(reach) * largest_score_) >= kRebaseAt) return false;
  carry = sum;
  return true;
}

bool Unigram::can_defer(size_t ids, double carry) const {
  const auto most_scores = static_cast<double>(ids + WordCache::kLongestWord + 1);
  return std::abs(carry) + (most_scores * largest_score_) < kRebaseAt;
}

// A ruled line is a near-tie from any sum, yet its ids can be remembered. Between two powers of
// two, every float32 is a multiple of one ulp, so adding a score adds the same number of ulps to
// any of them, but for halves, which round to even. So while all of a word's sums keep the carry's
// sign and exponent, its path and its gain depend only on those and on the carry's last bit.
void Unigram::encode_in_turn(const ExactWord& job, ModelScratch& scratch) const {
  constexpr u32 kMantissa = (1U << 23) - 1;
  constexpr size_t kTagBytes = 2;
  const auto carry = static_cast<float>(job.carry);
  if (!options_.float32_sums || job.word.size() + kTagBytes > WordCache::kLongestWord) {
    encode_exact(job, scratch);
    return;
  }
  const auto bits = std::bit_cast<u32>(carry);
  // Whether sums from the carry up to this many ulps further from zero keep its exponent, with room
  // for rounding, and set off no rebase.
  const auto has_room = [&](u32 ulps) {
    return ulps < kMantissa && (bits & kMantissa) + ulps + 2 < kMantissa &&
           std::abs(std::bit_cast<float>(bits + ulps)) < kRebaseAt;
  };

  // Padded with bytes that no text has, since only the cache's log holds a record with extras.
  Buffer<u8>& key = scratch.unigram.near_tie_key;
  key.clear();
  key.append(bytes_of(job.word), job.word.size());
  if (key.size() < WordCache::kShortBytes) key.fill(0xFF, WordCache::kShortBytes - key.size());
  key.push(static_cast<u8>(bits >> 23));
  key.push(static_cast<u8>((bits >> 31 << 1) | (bits & 1)));
  const auto key_size = static_cast<u32>(key.size());
  auto& cache = scratch.unigram.near_ties;
  if (!cache) cache = std::make_unique<WordCache>(1);

  // A record is the ids, then in ulps the gain and the reach of the furthest sum.
  const IdRun known =
      cache->read(cache->locate(hash_bytes(key.data(), key_size)), key.data(), key_size);
  if (known.ids != nullptr && has_room(known.ids[known.count - 1])) {
    job.ids.append(known.ids, known.count - 2);
    job.carry = std::bit_cast<float>(bits + known.ids[known.count - 2]);
    return;
  }
  const size_t first = job.ids.size();
  const size_t size = write_labels(job.word, scratch);
  const bool cacheable = find_best_path(job, size, carry, scratch);
  // A sum nearer to zero than the carry wraps round to a huge number.
  const auto ulps_to = [bits](double sum) {
    return std::bit_cast<u32>(static_cast<float>(sum)) - bits;
  };
  u32 reach = 0;
  for (const float sum : scratch.unigram.narrow_way_scores) reach = std::max(reach, ulps_to(sum));
  if (!emit_path(job, size, scratch) || !cacheable || !has_room(reach)) return;
  const size_t end = job.ids.size();
  job.ids.push(ulps_to(job.carry));
  job.ids.push(reach);
  cache->keep(key.data(), key_size, {&job.ids[first], static_cast<u32>(job.ids.size() - first)});
  job.ids.resize(end);
}

}  // namespace piecemill
