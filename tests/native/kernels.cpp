// Checks every kernel of every instruction set against the scalar one, on random input.
//
// It needs no Python, so `tools/test-arm64` can link it to the core and run it in an emulator.
#include "simd/kernels.hpp"

#include <cstdio>
#include <random>
#include <vector>

#include "tables/merge_table.hpp"
#include "tables/piece_trie.hpp"

using namespace piecemill;

namespace {

using Trace = std::vector<u64>;

class Case {
 public:
  explicit Case(u32 seed) : random_(seed) {
    const std::u32string_view all = U"aaeZs''   \n\t/.1éж中あ\u0301\u3000\uFFFF😀";
    const size_t from = below(all.size());
    const auto some = all.substr(from, 1 + below(all.size()));
    for (size_t left = 1 + below(300); left > 0; --left) codes_.push_back(some[below(some.size())]);
    for (const u32 code : codes_) text_.set_end(utf8::write(code, text_.room(4)));
    std::generate_n(text_.end(), kSlack, [&] { return static_cast<u8>(random_()); });
  }

  Trace run(const Kernels& simd) {
    trace_.clear();
    std::mt19937 restart = random_;
    transcode(simd);
    cut(simd);
    merge(simd);
    find_paths(simd);
    probe(simd);
    random_ = restart;
    return trace_;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  template <class T>
  void note(const T* begin, const T* end) {
    if (end != nullptr) trace_.insert(trace_.end(), begin, end);
    trace_.push_back(end == nullptr);
  }

  ByteSet byte_set() {
    ByteSet set;
    for (size_t left = below(200); left > 0; --left) set.add(static_cast<u8>(random_()));
    return set;
  }

  void transcode(const Kernels& simd) {
    u8* const out = bytes_.resize(codes_.size() * 4);
    const std::vector<u8> narrow(codes_.begin(), codes_.end());
    std::vector<u16> wide(codes_.begin(), codes_.end());
    if (below(8) == 0) wide[below(wide.size())] = 0xDC00;
    note(out, simd.from_latin1(narrow.data(), narrow.size(), out));
    note(out, simd.from_ucs2(wide.data(), wide.size(), out));
    note(out, simd.from_ucs4(codes_.data(), codes_.size(), out));
    out[below(text_.size())] = static_cast<u8>(random_());
    trace_.push_back(
        simd.is_utf8(out, text_.size()) != utf8::valid(view_of(out, text_.size())) ? ++faults : 0);
    u16* const units = units_.resize(text_.size());
    note(units, simd.to_ucs2(text_.data(), text_.size(), units));
    u32* const numbers = starts_.resize(text_.size());
    trace_.push_back(simd.number_characters(text_.data(), text_.size(), 5, numbers));
    note(numbers, starts_.end());
  }

  void cut(const Kernels& simd) {
    const u8* const text = text_.data();
    const size_t size = text_.size();
    std::vector<u8> table(utf8::kCodePoints);
    for (const u32 code : codes_) table[code] = static_cast<u8>(random_());
    u8* const classes = bytes_.resize(size);
    u32* const starts = starts_.resize(size + 1);
    u32* const ends = ends_.resize(size + 1);
    const auto note_words = [&](size_t count) {
      note(starts, starts + count);
      note(ends, ends + count);
    };
    const ByteSet sets[] = {byte_set(), byte_set(), byte_set(), byte_set()};
    trace_.push_back(simd.find_pair(text, below(size), size, sets[0], sets[1]));
    note(starts, simd.map_ascii(text, size, table.data(), table.data(), classes, starts));
    note(classes, classes + size);
    for (const auto mode : {SpaceRules::kEvery, SpaceRules::kDropLone, SpaceRules::kUnspanned}) {
      const SpaceRules rules{mode,
                             sets[0],
                             sets[1],
                             mode != SpaceRules::kDropLone,
                             {sets[2], sets[3]},
                             {sets[1], sets[0]}};
      note_words(simd.cut_spaces(text, size, rules, 3, starts, ends));
    }
    note(classes, simd.squeeze_spaces(text, size, classes));
    simd.classify_leads(text, size, table.data(), classes);
    note(classes, classes + size);
    const MarkRules marking{sets[0], sets[1], size % 2 == 0, size % 3 == 0};
    note_words(simd.cut_marked(text, classes, size, marking, 3, starts, ends));
    simd.classify(text, size, table.data(), classes);
    note(classes, classes + size);
    std::memset(classes + size, pattern_class::kSpace, 80);
    note_words(simd.cut_classes(text, classes, size, 3, starts, ends));
    for (u8 family = 0; family < 3; ++family) {
      const size_t blocks = (size + 63) / 64;
      std::vector<u64> marks(blocks * 2);
      simd.mark_pattern(text, classes, size, {PatternFamily{family}, 3, true, true, false},
                        marks.data(), marks.data() + blocks);
      note(marks.data(), marks.data() + marks.size());
      note(starts, simd.list_bits(marks.data(), blocks, 3, starts));
    }
  }

  void merge(const Kernels& simd) {
    constexpr u32 kSymbols = 12;
    constexpr u32 kSpacing = MergeTable::kEarlyRanks / 50;
    MergeTable table(100, 100 * kSpacing);
    const auto symbol = [&] { return static_cast<u32>(below(kSymbols)); };
    for (u32 rank = 0; rank < 100; ++rank) {
      const u32 pair[] = {symbol(), symbol()};
      table.insert(pair[0], pair[1], rank * kSpacing,
                   symbol() | (rank == 70 ? MergeTable::kIrregular : 0));
    }
    table.finish();
    for (const u32 width : {kNarrowLane, kWideLane}) {
      SymbolRun runs[kLanes];
      SymbolRun* listed[kLanes];
      u32 size = 0;
      for (size_t run = 0; run < kLanes; size += runs[run++].size) {
        *(listed[run] = &runs[run]) = {size, 1 + static_cast<u32>(below(width - 1))};
      }
      std::generate_n(starts_.resize(size), size, symbol);
      std::vector<u32> ranks(size + kWideLane);
      simd.rank_pairs(starts_.data(), size, table, ranks.data());
      u32* ids = ends_.resize(size);
      const auto merge_runs = width == kNarrowLane ? simd.merge_narrow : simd.merge_wide;
      merge_runs(starts_.data(), ranks.data(), std::span(listed).first(2), table, ids);
      merge_runs(starts_.data(), ranks.data(), std::span(listed).subspan(2), table, ids);
      for (const auto [start, count] : runs) note(ids + start, ids + start + count);
    }
  }

  void find_paths(const Kernels& simd) {
    constexpr size_t kSize = 100;
    const auto lattice = std::make_unique<Lattice>();
    for (auto& row : std::span(lattice->candidates, kSize)) {
      for (i32 last = 0; last < 16; ++last) {
        row[last] = last == 0 || below(3) == 0 ? last - (16 * static_cast<i32>(below(999)))
                                               : Lattice::kNoCandidate;
      }
    }
    simd.find_paths(kSize, *lattice);
    note(lattice->best + 1, lattice->best + kSize + 1);
    note(lattice->second + 1, lattice->second + kSize + 1);
  }

  void probe(const Kernels& simd) {
    ShortWords table(4);
    ShortWords::Writer writer;
    u32 starts[48] = {}, ends[48] = {}, ids[64] = {1, 2, 3, 4, 5, 6};
    for (u32 word = 0; word < 40; ++word) {
      starts[word] = static_cast<u32>(below(text_.size()));
      ends[word] = static_cast<u32>(std::min(starts[word] + 1 + below(18), text_.size()));
      if (const u32 size = ends[word] - starts[word]; word % 2 == 0 && size <= ShortWords::kLongest)
        table.add(ShortWords::Key::of(&text_[starts[word]], size), {ids, 1 + (word % 4)}, writer);
    }
    const ShortWords::Entry* entries[40];
    u16 missed[41];
    note(missed, missed + simd.probe(text_.data(), starts, ends, 40, table, entries, missed));
    u32 copied[40 * kCopiedIds];
    u32* end = copied;
    simd.copy_ids(entries, 40, end);
    note(copied, end);
  }

  std::mt19937 random_;
  std::vector<u32> codes_;
  Buffer<u8> text_, bytes_;
  Buffer<u16> units_;
  Buffer<u32> starts_, ends_;
  Trace trace_;

 public:
  static inline int faults = 0;
};

}  // namespace

int main() {
  const auto sets = usable_kernels();
  int cases = 0;
  for (u32 seed = 0; seed < 1500; ++seed) {
    Case input(seed);
    const Trace expected = input.run(*sets[0]);
    for (size_t set = 1; set < sets.size(); ++set, ++cases) {
      if (input.run(*sets[set]) == expected) continue;
      std::printf("%s differs from scalar on seed %u\n", sets[set]->name.data(), seed);
      ++Case::faults;
    }
  }
  std::printf("%s: %d cases, %d faults\n", sets.back()->name.data(), cases, Case::faults);
  return cases == 0 || Case::faults > 0 ? 1 : 0;
}
