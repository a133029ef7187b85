// Unigram's fast path: Viterbi with scores rounded to integers, for many words at once.
//
// Why a cacheable word's ids are exact. Take a position on the path found, n characters into the
// word, where the last piece won by a margin m. Every path to that position with any other last
// piece scores at least m less in rounded scores. Each of the two paths has at most n pieces, so:
//
//   - Rounding moves a score by at most half a unit, and the two sums by n units together.
//   - Each addition in SentencePiece or `tokenizers` errs by up to half an ulp of the sum, which
//     makes n ulps. Let S be the largest score. SentencePiece moves its float32 sums back to zero
//     past 100,000, and pending sums lie within 2 × 16 × S of that, so their ulp is usually 2^-7.
//     A float64 sum has fewer than 2^32 scores, so its ulp is at most 2^32 × S × 2^-52.
//
// So if m > n × (a unit + an ulp) at every position on the path, those libraries pick the same last
// piece at each position, whatever their running score was before the word. Any other word is a
// "near-tie", and is left to the exact path.
//
// A long word is searched in windows. Every path passes through a window's start with the same sum,
// so n need only count from there.
#include <cmath>
#include <limits>

#include "models/unigram.hpp"

namespace piecemill {

// Returns each piece's rounded score as a Lattice candidate, indexed by id plus one. Also sets
// `margin_per_character_`.
std::vector<i32> Unigram::round_scores() {
  const double unit = std::max(largest_score_, 1e-30) / Lattice::kLargestScore;
  const double largest_sum = kRebaseAt + (2.0 * Lattice::kLongestPiece * largest_score_);
  const double ulp = options_.float32_sums ? std::ldexp(0x1p-23, std::ilogb(largest_sum))
                                           : largest_score_ * 0x1p-20;
  // The length in a candidate's low bits can add one more unit to a margin.
  const double units = std::min(2 + std::ceil(ulp / unit), 0x1p31);
  margin_per_character_ = static_cast<i64>(units) * Lattice::kLongestPiece;
  std::vector<i32> candidates(scores_.size());
  std::ranges::transform(scores_, candidates.begin(), [&](double score) {
    return static_cast<i32>(std::floor((score / unit) + 0.5)) * i32{Lattice::kLongestPiece};
  });
  return candidates;
}

// Lays the words out back to back as labels, each followed by a gap label, and searches them one
// lattice window at a time.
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
    // A run of characters that no piece contains becomes one unknown token, so one label is enough
    // for it. The exception is a model that `carries`, where each character adds to the running
    // score.
    const u32 keeps_runs = u32{model_.carries()};
    labels_.clear();
    Span* place = places_.resize(words.size());
    for (const Word given : words) {
      const Word word = repeats_one_byte(given) ? Word() : given;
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
  static constexpr i32 kNoRunnerUp = std::numeric_limits<i32>::max();

  // Detects a long word that repeats one byte, such as a line of dashes. Such a word has the most
  // pieces of any, and is nearly always a tie. So `lay_out` leaves it empty, which sends it to the
  // exact path.
  static bool repeats_one_byte(Word word) {
    constexpr size_t kShortest = 24;
    bool repeats = false;
    if (word.size() < kShortest || word.size() > Lattice::kRows) return false;
    for (size_t at = 0; at + 9 <= word.size(); at += 8)
      repeats |= load<u64>(&word[at]) == load<u64>(&word[at + 1]);
    return repeats;
  }

  // The state of the backtrace on reaching a position. `index` is where in `path_` the id that
  // starts there is. `margin` is the smallest winning margin from there to the word's end, and is
  // negative if that stretch needs the exact path.
  struct Progress {
    u32 index;
    i32 margin;
  };

  // If a word is longer than a window, the window must end at a position that every path goes
  // through. Returns the last such position, or 0 if there is none in the window's second half.
  size_t last_unspanned_place() const {
    size_t place = Lattice::kRows;
    for (size_t start = place - 1; start + Lattice::kLongestPiece > place; --start) {
      for (size_t length = place - start + 1; length <= Lattice::kLongestPiece; ++length) {
        if (Lattice::is_real(lattice_->candidates[start][length - 1])) place = start;
        if (place == start) break;
      }
      // Adjacent unknown characters fuse into one token, so the window must not end after one.
      if (place == start + 1 && lattice_->values[0][start] == 0) place = start;
      if (place < Lattice::kRows / 2) return 0;
    }
    return place;
  }

  // Follows the winning pieces back from the window's end, through all of its words in one loop.
  void trace(size_t size) {
    const Lattice& lattice = *lattice_;
    const u32 unk = model_.unk();
    // Whether a single unknown character needs the exact path, and whether two adjacent ones do.
    const u32 one_needs_exact = u32{!model_.plain_unknowns_};
    const u32 two_need_exact = u32{model_.carries()};
    auto index = static_cast<u32>(Lattice::kRows);
    i32 margin = kNoRunnerUp;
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
      // 1 if this piece needs the exact path. The division extracts the kSpecial flag.
      const u32 needs_exact =
          (value / Edge::kSpecial) | (unknown & one_needs_exact) | (fuses & two_need_exact);
      index -= 1 - fuses;
      path_[index] = choose(unknown != 0, unk, value - 1);
      // If it does, the OR sets all bits, which gives a margin of -1.
      margin = std::min(margin, won_by | -static_cast<i32>(needs_exact));
      margin = choose(value == PieceTrie::kGapValue, kNoRunnerUp, margin);
      progress_[at] = {index, margin};
    }
  }

  // Sets `found_` for the words before `end_word` from this window's path. The first of them may
  // already have ids from the previous window.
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
      const bool cacheable = place.start < place.end &&
                             margin > model_.margin_per_character_ * static_cast<i64>(end - start);
      Found& found = found_[word];
      found = place.start >= first
                  ? Found{base + index, count, cacheable}
                  : Found{found.start, found.count + count, found.cacheable && cacheable};
    }
    for (const u32 start : std::span(lattice_->overlong, lattice_->overlong_count)) {
      if (!starts_overlong_piece(first + start)) continue;
      const Span* place = std::ranges::lower_bound(places_, first + start, {}, &Span::end);
      found_[place - places_.begin()].cacheable = false;
    }
  }

  bool starts_overlong_piece(size_t start) const {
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
