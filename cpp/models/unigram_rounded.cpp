// Unigram's tuned path: Viterbi in rounded scores, for many words at once.
//
// Why a cacheable word's ids are exact. Take a place on the path found, n characters into the word,
// where the last piece won by a margin m. Every other way to that place, with any other last piece,
// scores at least m less in rounded scores. Each of the two ways has at most n pieces, so:
//
//   - Rounding a score to a unit moves it by half a unit, and the two sums by n units together.
//   - Each of the home library's additions errs by half an ulp of the sum, which makes n ulps.
//     With S for the largest score: SentencePiece moves its float32 sums back to zero past 100,000,
//     and those that are under way lie within 2 × 16 scores of that, so their ulp is usually 2^-7.
//     A float64 sum has fewer than 2^32 scores, so its ulp is at most 2^32 × S × 2^-52.
//
// So if m > n × (a unit + an ulp) at every place on the path, the home library picks the same last
// piece at each of them, whatever sum it came with. Any other word is a "near-tie".
//
// A long word is searched in windows. Every way passes through a window's start with the same sum,
// so n need only count from there.
#include <cmath>
#include <limits>

#include "models/unigram.hpp"

namespace piecemill {

// Returns each piece's offer by its id plus one, and sets the margin.
std::vector<i32> Unigram::round_scores() {
  const double unit = std::max(largest_score_, 1e-30) / Lattice::kLargestScore;
  const double largest_sum = kRebaseAt + (2.0 * Lattice::kLongestPiece * largest_score_);
  const double ulp = options_.float32_sums ? std::ldexp(0x1p-23, std::ilogb(largest_sum))
                                           : largest_score_ * 0x1p-20;
  // The length in an offer's low bits can add one more unit to a margin.
  const double units = std::min(2 + std::ceil(ulp / unit), 0x1p31);
  margin_per_character_ = static_cast<i64>(units) * Lattice::kLongestPiece;
  std::vector<i32> candidates(scores_.size());
  std::ranges::transform(scores_, candidates.begin(), [&](double score) {
    return static_cast<i32>(std::floor((score / unit) + 0.5)) * i32{Lattice::kLongestPiece};
  });
  return candidates;
}

// The words lie end to end as labels, each followed by a gap, and are searched a window at a time.
class Unigram::RoundedSearch {
 public:
  RoundedSearch(const Unigram& model, ModelScratch& scratch, Buffer<u32>& ids, Found* found)
      : model_(model),
        labels_(scratch.labels),
        places_(scratch.unigram.places),
        ids_(ids),
        found_(found) {
    void* memory = scratch.unigram.lattice_bytes.resize((sizeof(Lattice) / sizeof(u64)) + 8);
    size_t room = scratch.unigram.lattice_bytes.size() * sizeof(u64);
    lattice_ = new (std::align(alignof(Lattice), sizeof(Lattice), memory, room)) Lattice;
  }

  void lay_out(std::span<const Word> words) {
    const u32 gap = PieceTrie::gap_label(model_.alphabet_.size());
    // A run of characters that no piece has is one unknown token, unless its scores must be
    // carried.
    const u32 keeps_runs = u32{model_.carries()};
    labels_.clear();
    Span* place = places_.resize(words.size());
    for (const Word given : words) {
      const Word word = is_ruled(given) ? Word() : given;
      u32* out = labels_.room(word.size() + 2);
      place->start = static_cast<u32>(labels_.size());
      u32 before = 1;
      utf8::for_each(word, [&](u32 code) {
        const u32 label = *out = model_.alphabet_[code];
        out += size_t{(label | std::exchange(before, label) | keeps_runs) != 0};
      });
      out[0] = out[1] = gap;
      labels_.set_end(out + 1);
      (place++)->end = static_cast<u32>(labels_.size() - 1);
    }
  }

  void search() {
    const Kernels& simd = kernels();
    for (size_t first = 0; word_ < places_.size();) {
      if (first > 0) checkpoint();
      const size_t window_end = first + Lattice::kRows;
      size_t last_word = word_;
      while (last_word < places_.size() && places_[last_word].end < window_end) ++last_word;
      const bool whole_words = last_word > word_;
      size_t size = whole_words ? places_[last_word - 1].end + 1 - first : Lattice::kRows;
      simd.find_pieces(model_.trie_, &labels_[first], size, *lattice_);
      if (!whole_words) size = last_unspanned_place();
      if (size == 0) {
        found_[word_] = {0, 0, false};
        first = places_[word_++].end + 1;
        continue;
      }
      simd.find_paths(size, *lattice_);
      trace(size);
      collect(first, size, std::max(last_word, word_ + 1));
      word_ = last_word;
      first += size;
    }
  }

 private:
  static constexpr i32 kNoRival = std::numeric_limits<i32>::max();

  // A line of one repeated sign has the most pieces of any word, and nearly always a tie. It is
  // left empty here, and so uncacheable.
  static bool is_ruled(Word word) {
    constexpr size_t kShortest = 24;
    bool ruled = false;
    if (word.size() < kShortest || word.size() > Lattice::kRows) return false;
    for (size_t at = 0; at + 9 <= word.size(); at += 8)
      ruled |= load<u64>(&word[at]) == load<u64>(&word[at + 1]);
    return ruled;
  }

  // What tracing back had found on reaching a place: the index in `path_` of the id that starts
  // there, and the least margin from there to the word's end, negative if that needs the exact
  // path.
  struct Progress {
    u32 index;
    i32 margin;
  };

  // Where a word is longer than a window, the search stops at a place that every path goes through.
  // Returns 0 if there is none in the window's second half.
  size_t last_unspanned_place() const {
    size_t place = Lattice::kRows;
    for (size_t start = place - 1; start + Lattice::kLongestPiece > place; --start) {
      for (size_t length = place - start + 1; length <= Lattice::kLongestPiece; ++length) {
        if (Lattice::is_real(lattice_->candidates[start][length - 1])) place = start;
        if (place == start) break;
      }
      // Unknown characters fuse, so the place must not come behind one.
      if (place == start + 1 && lattice_->values[0][start] == 0) place = start;
      if (place < Lattice::kRows / 2) return 0;
    }
    return place;
  }

  // Follows the winning pieces back from the window's end, through all of its words in one loop.
  void trace(size_t size) {
    const Lattice& lattice = *lattice_;
    const u32 unk = model_.unk();
    // Whether one unknown character, and a second one beside it, need the exact path.
    const u32 one_is_odd = u32{!model_.plain_unknowns_};
    const u32 two_are_odd = u32{model_.carries()};
    auto index = static_cast<u32>(Lattice::kRows);
    i32 margin = kNoRival;
    u32 was_unknown = 0;
    progress_[size] = {index, margin};
    for (size_t at = size; at > 0;) {
      const i32 best = lattice.best[at];
      const i32 won_by = best - lattice.second[at];
      const auto last = static_cast<size_t>(best & Lattice::kLengthMask);
      at -= last + 1;
      const u32 value = lattice.values[last][at];
      const u32 unknown = u32{value == 0};
      const u32 fuses = unknown & std::exchange(was_unknown, unknown);
      // 1 for a step that needs the exact path. The division reads a special piece's flag.
      const u32 odd = (value / Edge::kSpecial) | (unknown & one_is_odd) | (fuses & two_are_odd);
      index -= 1 - fuses;
      path_[index] = choose(unknown != 0, unk, value - 1);
      // Such a step sets all bits, which is a margin of -1.
      margin = std::min(margin, won_by | -static_cast<i32>(odd));
      margin = choose(value == PieceTrie::kGapValue, kNoRival, margin);
      progress_[at] = {index, margin};
    }
  }

  // Gives the words up to `end_word` their ids in the window. The first may have earlier ones.
  void collect(size_t first, size_t size, size_t end_word) {
    const u32 first_index = progress_[0].index;
    const u32 base = static_cast<u32>(ids_.size()) - first_index;
    ids_.append(path_ + first_index, Lattice::kRows - first_index);
    for (size_t word = word_; word < end_word; ++word) {
      const Span place = places_[word];
      const size_t start = std::max<size_t>(place.start, first) - first;
      const size_t end = std::min(place.end - first, size);
      const auto [index, margin] = progress_[start];
      const u32 count = progress_[end].index - index;
      const bool sure = place.start < place.end &&
                        margin > model_.margin_per_character_ * static_cast<i64>(end - start);
      Found& found = found_[word];
      found = place.start >= first
                  ? Found{base + index, count, sure}
                  : Found{found.start, found.count + count, found.cacheable && sure};
    }
    for (const u32 start : std::span(lattice_->overlong, lattice_->overlong_count)) {
      if (!opens_overlong_piece(first + start)) continue;
      const Span* place = std::ranges::lower_bound(places_, first + start, {}, &Span::end);
      found_[place - places_.begin()].cacheable = false;
    }
  }

  bool opens_overlong_piece(size_t start) const {
    bool found = false;
    model_.trie_.walk(&labels_[start],
                      [&](u32 length, u32 /*value*/) { found = length > Lattice::kLongestPiece; });
    return found;
  }

  const Unigram& model_;
  Buffer<u32>& labels_;
  Buffer<Span>& places_;
  Buffer<u32>& ids_;
  Found* found_;
  Lattice* lattice_;
  // The first word that is not finished.
  size_t word_ = 0;
  u32 path_[Lattice::kRows];
  Progress progress_[Lattice::kRows + 1];
};

void Unigram::encode_many(std::span<const Word> words, ModelScratch& scratch, Buffer<u32>& ids,
                          Found* found) const {
  RoundedSearch search(*this, scratch, ids, found);
  search.lay_out(words);
  search.search();
}

}  // namespace piecemill
