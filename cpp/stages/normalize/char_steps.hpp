// Simple, unoptimized implementations of the normalizers that look only at a character and its
// neighbours.
//
// They run at load, to fill a CharMap's tables. While encoding, they run only on the rare clusters
// of characters that may affect each other, for which a table lookup is not enough.
#pragma once

#include <span>
#include <vector>

#include "base/char_table.hpp"
#include "stages/text.hpp"

namespace piecemill {

// Flags that say how a character's result depends on its neighbours. CharMap uses them to decide
// where it must run the steps. A flag that is set needlessly only costs time, but a missing flag
// gives wrong text.
namespace context {
// The character may interact with either neighbour, as a combining accent does. It forms a cluster
// with them. No step looks across the boundary between two characters that both lack this flag.
inline constexpr u8 kContextual = 1;
// The steps must always run on the character's cluster. Example: in NFC, an accent that composes.
inline constexpr u8 kActive = 2;
// The steps must run if the character or a neighbour is contextual. Example: a key of
// GraphemeCharsmap, whose replacement also swallows the rest of a short grapheme.
inline constexpr u8 kFragile = 4;
// The steps must run if the next character has this flag too. Example: in NFD, a combining mark
// that canonical ordering may move.
inline constexpr u8 kOrdered = 8;
}  // namespace context

// Maps a character to a sequence of characters. The keys are sorted, and key i maps to the values
// from bounds[i] up to bounds[i + 1].
class CharMapping {
 public:
  CharMapping() = default;
  CharMapping(Table<u32> keys, Table<u32> bounds, Table<u32> values);
  void transfer(Archive& archive);

  // If `code` has no entry, the result points to `code` itself, which must therefore outlive it.
  std::span<const u32> operator[](const u32& code) const;

 private:
  CharTable has_entry_;
  Table<u32> keys_, bounds_, values_;
};

class CharStep {
 public:
  CharStep() = default;
  CharStep(const CharStep&) = delete;
  CharStep& operator=(const CharStep&) = delete;
  virtual ~CharStep() = default;

  // Appends the normalized text to `out`. It may overwrite `text`.
  virtual void apply(Buffer<Character>& text, Buffer<Character>& out) const = 0;
  // The `context` flags of a character in this step's input. Called only while building a CharMap.
  virtual u8 context_of(u32 /*code*/) const { return 0; }
  // False if each character's result depends on itself alone.
  virtual bool uses_context() const { return true; }
};

void transfer(Archive& archive, std::shared_ptr<const CharStep>& step);

// Deletes single characters, replaces them, or pads them with a space on each side.
class MapCharacters final : public CharStep {
 public:
  static constexpr u8 kDeleted = 1;
  static constexpr u8 kPadded = 2;
  static constexpr u8 kBecomesSpace = 4;

  MapCharacters() = default;
  void transfer(Archive& archive);
  MapCharacters(CharTable actions, CharMapping replaced)
      : actions_(std::move(actions)), replaced_(std::move(replaced)) {}
  void apply(Buffer<Character>& text, Buffer<Character>& out) const override;
  bool uses_context() const override { return false; }

 private:
  CharTable actions_;
  CharMapping replaced_;
};

// NFD or NFKD, depending on the decompositions passed in. With compositions too, NFC or NFKC.
class UnicodeForm final : public CharStep {
 public:
  struct Composition {
    u32 first, second, composite;
    u64 pair() const { return (u64{first} << 32) | second; }
  };

  UnicodeForm() = default;
  void transfer(Archive& archive);
  UnicodeForm(CharMapping decompositions, CharTable combining_classes,
              Table<Composition> compositions);
  void apply(Buffer<Character>& text, Buffer<Character>& out) const override;
  u8 context_of(u32 code) const override;

 private:
  // The character that the pair composes to, or 0 if it does not compose.
  u32 compose(u32 first, u32 second) const;
  void decompose(const Buffer<Character>& text, Buffer<Character>& out, size_t base) const;
  void recompose(Buffer<Character>& text, size_t base) const;

  CharMapping decompositions_;
  CharTable classes_;
  // The characters that can be the second of a composition.
  CharTable seconds_;
  // Sorted by `pair()`.
  Table<Composition> compositions_;
};

}  // namespace piecemill
