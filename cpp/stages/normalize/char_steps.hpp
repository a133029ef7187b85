// Normalizers that look only at a character and its neighbours, in their plain form.
//
// They run at load, to fill a CharMap's tables, and then only on the rare clusters of characters
// that those tables cannot settle.
#pragma once

#include <span>
#include <vector>

#include "base/char_table.hpp"
#include "stages/text.hpp"

namespace piecemill {

// How a character's result depends on its neighbours. Too many flags only cost time, and too few
// give wrong text.
namespace context {
// It may belong with either neighbour. Steps never look across two characters that are not
// contextual.
inline constexpr u8 kContextual = 1;
// Its cluster must always go through the steps. In NFC, an accent that can compose.
inline constexpr u8 kActive = 2;
// Its cluster must, if it or a neighbour is contextual. In a map by grapheme, a key.
inline constexpr u8 kFragile = 4;
// Its cluster must, if the next character is also ordered. In NFD, a mark that sorting may move.
inline constexpr u8 kOrdered = 8;
}  // namespace context

// Characters to sequences of characters, as three columns with the keys sorted.
class CharMapping {
 public:
  CharMapping() = default;
  CharMapping(Table<u32> keys, Table<u32> bounds, Table<u32> values);
  void transfer(Archive& archive);

  // The character itself if it has no entry, so it must outlive the result.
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

  // Appends to `out`, and may change `text`.
  virtual void apply(Buffer<Character>& text, Buffer<Character>& out) const = 0;
  // The `context` flags of a character of this step's input. Only building a CharMap asks.
  virtual u8 context_of(u32 /*code*/) const { return 0; }
  // False if each character's result depends on itself alone.
  virtual bool uses_context() const { return true; }
};

void transfer(Archive& archive, std::shared_ptr<const CharStep>& step);

// Deletes, replaces and pads single characters.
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

// NFD or NFKD, by the decompositions it is given; with compositions, NFC or NFKC.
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
  // The composite, or 0.
  u32 compose(u32 first, u32 second) const;
  void decompose(const Buffer<Character>& text, Buffer<Character>& out, size_t base) const;
  void recompose(Buffer<Character>& text, size_t base) const;

  CharMapping decompositions_;
  CharTable classes_;
  // The characters that can be the second of a composition.
  CharTable seconds_;
  // In the order of their pairs.
  Table<Composition> compositions_;
};

}  // namespace piecemill
