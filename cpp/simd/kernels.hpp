// The SIMD kernels: loops that have a version for each instruction set. Unless noted, they may read
// and write into the slack after their buffers (see kSlack).
//
// Each kernel is written once, in generic_*.hpp, using the primitives that each instruction set's
// own file defines (see targets.hpp).
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/char_table.hpp"
#include "tables/short_words.hpp"

namespace piecemill {

class MergeTable;
class PieceTrie;
struct Lattice;

// Character classes for `cut_classes`. A run of characters of one class is a word, except that
// kDropped characters are removed and each kAlone character is a word by itself.
namespace word_class {
inline constexpr u8 kDropped = 1;
inline constexpr u8 kAlone = 2;
inline constexpr u8 kSecondKind = 4;
}  // namespace word_class

// Character classes for the regexes of PatternFamily. A character that is not a letter, a digit or
// a space counts as punctuation.
namespace pattern_class {
inline constexpr u8 kLetter = 1;
inline constexpr u8 kDigit = 2;
inline constexpr u8 kSpace = 4;
inline constexpr u8 kNewline = 8;
// For o200k: letters that are only uppercase, letters that are only lowercase, and combining marks.
inline constexpr u8 kCapital = 16;
inline constexpr u8 kLowercase = 32;
inline constexpr u8 kMark = 64;
}  // namespace pattern_class

// The pre-tokenizer regexes that have a hand-written scanner. PatternRules selects a variant.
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

// Where to cut text whose words start with a space, as they do after a Metaspace pre-tokenizer.
struct SpaceRules {
  enum Mode : u8 {
    // Before every space.
    kEvery,
    // Like kEvery, but words that are only a space are dropped.
    kDropLone,
    // Only where no token can span the cut.
    kUnspanned,
  } mode = kEvery;
  // For kUnspanned: the bytes that come before a space inside some token, and the "barriers", which
  // are bytes that no longer token contains.
  ByteSet before_space;
  ByteSet barriers;
  // With `in_parts`, in any mode, words are also cut between a byte of `part_ends[i]` and a byte of
  // `part_starts[i]`. This separates punctuation from words, so that far fewer distinct words have
  // to be cached.
  bool in_parts = false;
  ByteSet part_ends[2];
  ByteSet part_starts[2];
};

// For a pre-tokenizer that is compiled to an automaton: the states in which a byte starts a word,
// and the states in which it is dropped.
struct MarkRules {
  ByteSet starting, dropping;
  bool drops = false;
  // Whether a word may start inside a character. If not, continuation bytes are kept or dropped
  // with their character's first byte.
  bool splits_characters = false;
};

// A "run" is a stretch of a BPE word that can be merged by itself, as no merge crosses its ends.
// The kernels merge up to kLanes runs together, each in a "lane" of kNarrowLane or kWideLane
// positions. A run must be shorter than its lane.
struct SymbolRun {
  u32 start, size;
};
inline constexpr u32 kNarrowLane = 16;
inline constexpr u32 kWideLane = 64;
inline constexpr size_t kLanes = 64;

inline constexpr size_t kProbedWords = 512;
inline constexpr size_t kCopiedIds = IdRun::kLeastReadable;

struct Kernels {
  std::string_view name;

  // These convert Python's three string representations to UTF-8. They return the end of the
  // output, or null if there is a surrogate. They read exactly `size` characters and need no slack.
  u8* (*from_latin1)(const u8* text, size_t size, u8* out);
  u8* (*from_ucs2)(const u16* text, size_t size, u8* out);
  u8* (*from_ucs4)(const u32* text, size_t size, u8* out);

  bool (*is_utf8)(const u8* text, size_t size);

  // Converts valid UTF-8 to UCS-2. Returns the output's end, or null for a character above U+FFFF.
  u16* (*to_ucs2)(const u8* text, size_t size, u16* out);

  // Gives each byte the index of its character, counting from `first`. Returns the next index.
  u32 (*number_characters)(const u8* text, size_t size, u32 first, u32* indices);

  // Returns the first position, from `at` on, where a byte in `first` is followed by a byte in
  // `second`. Returns `size` if there is none.
  size_t (*find_pair)(const u8* text, size_t at, size_t size, const ByteSet& first,
                      const ByteSet& second);

  // Maps ASCII bytes through the 128-byte table `ascii` into `mapped`. Writes to `flagged` the
  // positions of the characters that the caller must still rewrite: ASCII that maps to 0x80 or
  // above, characters with a nonzero entry in `flags`, and all characters above U+FFFF. Returns the
  // end of that list.
  u32* (*map_ascii)(const u8* text, size_t size, const u8* ascii, const u8* flags, u8* mapped,
                    u32* flagged);

  // Copies text, collapsing each run of spaces to one space. Returns the end of the output.
  u8* (*squeeze_spaces)(const u8* text, size_t size, u8* out);

  // Looks up each character in `table`, and writes the value for every byte of the character.
  void (*classify)(const u8* text, size_t size, const u8* table, u8* classes);
  // Like `classify`, but only a character's first byte gets the value. Returns whether the text has
  // any multi-byte character.
  bool (*classify_leads)(const u8* text, size_t size, const u8* table, u8* classes);

  // These cut text into words. They write each word's start and end, plus `base`, and return the
  // number of words.
  size_t (*cut_spaces)(const u8* text, size_t size, const SpaceRules& rules, u32 base, u32* starts,
                       u32* ends);
  size_t (*cut_classes)(const u8* text, const u8* classes, size_t size, u32 base, u32* starts,
                        u32* ends);
  size_t (*cut_marked)(const u8* text, const u8* states, size_t size, const MarkRules& rules,
                       u32 base, u32* starts, u32* ends);

  // Sets a bit in `starts` where the regex starts a word, and a bit in `ambiguous` wherever the
  // mask rules cannot decide. Returns whether any position is ambiguous. `classes` must be kSpace
  // for 65 bytes past the end.
  bool (*mark_pattern)(const u8* text, const u8* classes, size_t size, const PatternRules& rules,
                       u64* starts, u64* ambiguous);

  // Lists the positions of the set bits, plus `base`. Returns the end.
  u32* (*list_bits)(const u64* bits, size_t words, u32 base, u32* out);

  // Looks up at most kProbedWords words, and sets `entries` for the hits. Writes the indices of the
  // misses to `missed`, and returns their number. A miss gets some entry of the word's line.
  size_t (*probe)(const u8* text, const u32* starts, const u32* ends, size_t words,
                  const ShortWords& table, const ShortWords::Entry** entries, u16* missed);

  // Writes the entries' ids at `end`, and advances `end`. It writes kCopiedIds ids for each entry,
  // whatever its count, and stops at an entry that has more. Returns the number of entries copied.
  size_t (*copy_ids)(const ShortWords::Entry* const* entries, size_t words, u32*& end);

  // For each symbol but the last, writes the rank of merging it with the next, times kWideLane.
  void (*rank_pairs)(const u32* symbols, size_t size, const MergeTable& merges, u32* ranks);

  // These apply BPE to at most kLanes runs, which must be sorted by start. Each run's ids are
  // written to `ids` at the run's start. Its `size` becomes the number of ids, or 0 if it met an
  // irregular merge and must be redone in scalar code. `merge_narrow` may write a whole lane past a
  // run's start, so call it before `merge_wide`.
  using MergeRuns = void (*)(const u32* symbols, const u32* ranks, std::span<SymbolRun* const> runs,
                             const MergeTable& merges, u32* ids);
  MergeRuns merge_narrow, merge_wide;

  // Finds the Unigram pieces that start at each of the first `size` labels, and writes them to the
  // lattice. The labels must continue up to a gap label.
  void (*find_pieces)(const PieceTrie& trie, const u32* labels, size_t size, Lattice& lattice);

  // Viterbi: finds the best and second best path to each position from 1 to `size`.
  void (*find_paths)(size_t size, Lattice& lattice);
};

// The kernels in use, chosen at import: the best that the CPU supports, or the set that the
// environment variable PIECEMILL_SIMD names.
const Kernels& kernels();
void choose_kernels(std::string_view name);
std::vector<const Kernels*> usable_kernels();

}  // namespace piecemill
