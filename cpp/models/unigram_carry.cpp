// Unigram's running score (the "carry"), for models that add up scores over a whole text, as
// SentencePiece does. Cacheable words do not depend on it, but it decides how near-ties round.
#include <cmath>

#include "models/unigram.hpp"
#include "tables/word_log.hpp"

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
  const auto most_scores = static_cast<double>(ids + WordLog::kLongest + 1);
  return std::abs(carry) + (most_scores * largest_score_) < kRebaseAt;
}

}  // namespace piecemill
