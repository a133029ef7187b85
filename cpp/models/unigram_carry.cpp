// Unigram's running score (the "carry"), for models that add up scores over a whole text, as
// SentencePiece does. Cacheable words do not depend on it, but it decides how near-ties round.
#include <cmath>

#include "models/unigram.hpp"

namespace piecemill {

bool Unigram::carry_over(std::span<const u32> ids, size_t longest_word, double& carry) const {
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
  // A rebase can be triggered at any position inside a word, not only on the best path. So give up
  // if a sum could have come near the limit.
  if (largest + (static_cast<double>(longest_word) * largest_score_) >= kRebaseAt) return false;
  carry = sum;
  return true;
}

bool Unigram::can_defer(size_t ids, double carry) const {
  const auto most_scores = static_cast<double>(ids + WordCache::kLongestWord + 1);
  return std::abs(carry) + (most_scores * largest_score_) < kRebaseAt;
}

// A word such as "-----" is a near-tie whatever the carry, yet its ids can be cached under a longer
// key. Between two powers of two, every float32 is a multiple of the same ulp. So adding a score
// adds the same number of ulps to any of them, except that halves round to even. As long as all of
// a word's sums keep the carry's sign and exponent, its path and its gain in score therefore depend
// only on that sign and exponent and on the carry's last bit. The key includes those three.
void Unigram::encode_near_tie(const ExactWord& job, ModelScratch& scratch) const {
  constexpr u32 kMantissa = (1U << 23) - 1;
  constexpr size_t kTagBytes = 2;
  const auto carry = static_cast<float>(job.carry);
  if (!options_.float32_sums || job.word.size() + kTagBytes > WordCache::kLongestWord) {
    encode_exact(job, scratch);
    return;
  }
  const auto bits = std::bit_cast<u32>(carry);
  // Whether every sum that is up to this many ulps further from zero than the carry keeps the
  // carry's exponent, with room for rounding, and triggers no rebase.
  const auto has_room = [&](u32 ulps) {
    return ulps < kMantissa && (bits & kMantissa) + ulps + 2 < kMantissa &&
           std::abs(std::bit_cast<float>(bits + ulps)) < kRebaseAt;
  };

  // Short keys are padded with 0xFF, which is never in UTF-8. That puts every record in the cache's
  // log, which is the only part of the cache that is searched here.
  Buffer<u8>& key = scratch.unigram.near_tie_key;
  key.clear();
  key.append(bytes_of(job.word), job.word.size());
  if (key.size() < WordCache::kShortBytes) key.fill(0xFF, WordCache::kShortBytes - key.size());
  key.push(static_cast<u8>(bits >> 23));
  key.push(static_cast<u8>((bits >> 31 << 1) | (bits & 1)));
  const auto key_size = static_cast<u32>(key.size());
  auto& cache = scratch.unigram.near_ties;
  if (!cache) cache = std::make_unique<WordCache>(1);

  // A record is the word's ids and then two distances from the carry, in ulps: to the word's final
  // score, and to the furthest of its sums.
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
  // A sum nearer to zero than the carry wraps around to a huge number, which fails `has_room`.
  const auto ulps_to = [bits](double sum) {
    return std::bit_cast<u32>(static_cast<float>(sum)) - bits;
  };
  u32 furthest = 0;
  for (const float sum : scratch.unigram.narrow_path_scores)
    furthest = std::max(furthest, ulps_to(sum));
  if (!emit_path(job, size, scratch) || !cacheable || !has_room(furthest)) return;
  const size_t end = job.ids.size();
  job.ids.push(ulps_to(job.carry));
  job.ids.push(furthest);
  cache->keep(key.data(), key_size, {&job.ids[first], static_cast<u32>(job.ids.size() - first)});
  job.ids.resize(end);
}

}  // namespace piecemill
