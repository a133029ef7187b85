// The loops that have a version for each instruction set. All read and write into the slack.
//
// Each is written once, in generic_*.hpp, over the primitives that one file per set defines.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/char_table.hpp"
#include "tables/word_cache.hpp"

namespace piecemill {

class MergeTable;
class PieceTrie;
struct Lattice;

// Character classes for `cut_classes`. Runs of one class are words.
namespace word_class {
inline constexpr u8 kDropped = 1;
inline constexpr u8 kAlone = 2;
inline constexpr u8 kSecondKind = 4;
}  // namespace word_class

// Character classes for the split patterns. One with none of the first three is punctuation.
namespace pattern_class {
inline constexpr u8 kLetter = 1;
inline constexpr u8 kDigit = 2;
inline constexpr u8 kSpace = 4;
inline constexpr u8 kNewline = 8;
// o200k: letters that are only capital, only small, or marks.
inline constexpr u8 kCapital = 16;
inline constexpr u8 kSmall = 32;
inline constexpr u8 kOdd = 64;
}  // namespace pattern_class

enum class PatternFamily : u8 { kGpt2, kCl100k, kO200k };

struct PatternRules {
  PatternFamily family;
  // The longest run of digits in a word: 1, 3, or 0 for any.
  u32 digits;
  bool contractions;
  // Whether 's also matches 'ſ.
  bool long_s;
  // Whether whitespace at the end is one word, even across newlines.
  bool whole_last_space;
};

// Where text whose words open with spaces is cut.
struct SpaceRules {
  enum Mode : u8 {
    // Before every space.
    kEvery,
    // As kEvery, dropping words that are only a space.
    kDropLone,
    // Only where no token can span the cut.
    kUnspanned,
  } mode = kEvery;
  // kUnspanned: bytes that a token has before a space, and bytes that join nothing.
  ByteSet before_space;
  ByteSet barriers;
  // In any mode: words are also cut between a byte of a first set and one of its second. This
  // takes punctuation off them, which leaves far fewer different ones.
  bool in_parts = false;
  ByteSet part_ends[2];
  ByteSet part_starts[2];
};

// The states of an automaton in which a byte starts a word, and those in which it is dropped.
struct MarkRules {
  ByteSet starting, dropping;
  bool drops = false;
  // Otherwise a continuation byte goes as its lead does.
  bool splits_characters = false;
};

// Symbols that merge among themselves only. A lane holds a run of fewer symbols than its width.
struct SymbolRun {
  u32 start, size;
};
inline constexpr u32 kNarrowLane = 16;
inline constexpr u32 kWideLane = 64;
inline constexpr size_t kLanes = 64;

inline constexpr size_t kProbedWords = 512;
inline constexpr size_t kCopiedIds = 8;

struct Kernels {
  std::string_view name;

  // Write Python's three string widths as UTF-8 and return the end, or null at a surrogate.
  // These read exactly `size` characters.
  u8* (*from_latin1)(const u8* text, size_t size, u8* out);
  u8* (*from_ucs2)(const u16* text, size_t size, u8* out);
  u8* (*from_ucs4)(const u32* text, size_t size, u8* out);

  bool (*is_utf8)(const u8* text, size_t size);

  // Writes valid UTF-8 as 16-bit characters and returns the end, or null if one does not fit.
  u16* (*to_ucs2)(const u8* text, size_t size, u16* out);

  // Gives each byte the index of its character, counting from `first`. Returns the next index.
  u32 (*number_characters)(const u8* text, size_t size, u32 first, u32* indices);

  // The first position from `at` with a byte in `first` before a byte in `second`, or `size`.
  size_t (*find_pair)(const u8* text, size_t at, size_t size, const ByteSet& first,
                      const ByteSet& second);

  // Maps ASCII through a 128-byte table, and lists the characters left to rewrite: ASCII that
  // maps to 0x80 or above, those with `flags`, and all beyond the basic plane. Returns the end.
  u32* (*map_ascii)(const u8* text, size_t size, const u8* ascii, const u8* flags, u8* mapped,
                    u32* flagged);

  // Copies text with each run of spaces as one, and returns the end.
  u8* (*squeeze_spaces)(const u8* text, size_t size, u8* out);

  // Gives each byte its character's value in the table.
  void (*classify)(const u8* text, size_t size, const u8* table, u8* classes);
  // The same, but continuation bytes keep their own values. Returns whether there are any.
  bool (*classify_leads)(const u8* text, size_t size, const u8* table, u8* classes);

  // These append each word's start and end, plus `base`, and return how many there are.
  size_t (*cut_spaces)(const u8* text, size_t size, const SpaceRules& rules, u32 base, u32* starts,
                       u32* ends);
  size_t (*cut_classes)(const u8* text, const u8* classes, size_t size, u32 base, u32* starts,
                        u32* ends);
  size_t (*cut_marked)(const u8* text, const u8* states, size_t size, const MarkRules& rules,
                       u32 base, u32* starts, u32* ends);

  // Sets a bit where a word starts, and a doubt wherever mask arithmetic cannot tell. Returns
  // whether there are doubts. `classes` must be kSpace for 65 bytes past the end.
  bool (*mark_pattern)(const u8* text, const u8* classes, size_t size, const PatternRules& rules,
                       u64* starts, u64* ambiguous);

  // Lists the positions of the set bits, plus `base`. Returns the end.
  u32* (*list_bits)(const u64* bits, size_t words, u32 base, u32* out);

  // Finds the slots of up to kProbedWords words. Lists those that have none, and returns how many.
  size_t (*probe)(const u8* text, const u32* starts, const u32* ends, size_t words,
                  const WordCache& cache, const WordCache::Slot** slots, u16* missed);

  // Writes these slots' ids at `end` and moves that on. It copies kCopiedIds whatever the count,
  // and stops before a slot that has more. Returns how many it has done.
  size_t (*copy_ids)(const WordCache::Slot* const* slots, size_t words, u32*& end);

  // Gives each symbol but the last the rank of merging it with the next, times kWideLane.
  void (*rank_pairs)(const u32* symbols, size_t size, const MergeTable& merges, u32* ranks);

  // These merge up to kLanes runs, in order of start. Each run's ids go to its start in `ids`, and
  // its size becomes their count, or 0 if it needs the exact path. `merge_narrow` may write a whole
  // lane there, and so comes first.
  using MergeRuns = void (*)(const u32* symbols, const u32* ranks, std::span<SymbolRun* const> runs,
                             const MergeTable& merges, u32* ids);
  MergeRuns merge_narrow, merge_wide;

  // Fills in the lattice's first `size` rows. The labels must run on to a gap.
  void (*find_pieces)(const PieceTrie& trie, const u32* labels, size_t size, Lattice& lattice);

  // Finds the best and second best way to each of the places from 1 to `size`.
  void (*find_ways)(size_t size, Lattice& lattice);
};

// The best that the CPU has, or the one that PIECEMILL_SIMD names. Chosen at import.
const Kernels& kernels();
void choose_kernels(std::string_view name);
std::vector<const Kernels*> usable_kernels();

}  // namespace piecemill
