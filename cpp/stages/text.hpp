// What the stages before the model work on, and the two kinds of stage.
//
// Text is UTF-8 in a worker's own buffers. A stage that changes nothing returns its input, and
// none allocates once the buffers have grown.
#pragma once

#include <array>
#include <memory>

#include "base/buffer.hpp"
#include "base/tokens.hpp"
#include "base/utf8.hpp"
#include "simd/kernels.hpp"

namespace piecemill {

// An origin is the index of the original character that a byte came from, and these flags.
namespace origin {
// The byte was inserted before that character, and covers nothing.
inline constexpr u32 kEmpty = 1U << 31;
// `tokenizers` takes the byte for the text's first, having lost count of deleted ones.
inline constexpr u32 kAsIfFirst = 1U << 30;
inline u32 start(u32 value) { return value & (kAsIfFirst - 1); }
inline u32 end(u32 value) { return start(value) + u32{value < kEmpty}; }
inline bool is_first(u32 value) { return start(value) == 0 || (value & kAsIfFirst) != 0; }
}  // namespace origin

struct Text {
  u8* data = nullptr;
  u32 size = 0;
  // One for each byte, or null when nobody needs them.
  u32* origins = nullptr;

  Text slice(size_t start, size_t end) const {
    return {data + start, static_cast<u32>(end - start),
            origins != nullptr ? origins + start : nullptr};
  }
  std::string_view view() const { return view_of(data, size); }
};

class TextBuffer {
 public:
  // Positions are 32-bit, and a normalizer can make a text many times longer.
  static constexpr size_t kMostBytes = size_t{1} << 30;

  void reset(bool with_origins) {
    bytes.clear();
    origins.clear();
    with_origins_ = with_origins;
  }
  PIECEMILL_INLINE void append(Text text) {
    copy_roughly(room(text.size), text.data, text.size);
    bytes.resize(bytes.size() + text.size);
    if (with_origins_) origins.append(text.origins, text.size);
  }
  // The bytes must have slack after them.
  PIECEMILL_INLINE void append(const u8* data, size_t size, u32 from) {
    copy_roughly(room(size), data, size);
    bytes.resize(bytes.size() + size);
    if (with_origins_) origins.fill(from, size);
  }
  void append_character(u32 code, u32 from) {
    u8* const start = room(4);
    bytes.set_end(utf8::write(code, start));
    if (with_origins_) origins.fill(from, static_cast<size_t>(bytes.end() - start));
  }
  void drop_last(size_t size) {
    bytes.resize(bytes.size() - size);
    if (with_origins_) origins.resize(bytes.size());
  }
  Text text() const {
    return {bytes.data(), static_cast<u32>(bytes.size()), with_origins_ ? origins.data() : nullptr};
  }
  bool holds(Text view) const { return view.data >= bytes.data() && view.data <= bytes.end(); }

  Buffer<u8> bytes;
  Buffer<u32> origins;

 private:
  PIECEMILL_INLINE u8* room(size_t size) {
    if (bytes.size() + size > kMostBytes) [[unlikely]] {
      throw std::length_error("a normalized text passes 1,073,741,824 bytes, the limit");
    }
    return bytes.room(size);
  }

  bool with_origins_ = false;
};

// A constant string with slack after it.
class Literal {
 public:
  Literal() = default;
  void transfer(Archive& archive);
  explicit Literal(std::string_view text) { bytes_.append(bytes_of(text), text.size()); }
  const u8* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::string_view view() const { return view_of(data(), size()); }

 private:
  Buffer<u8> bytes_;
};

struct Character {
  u32 code;
  u32 origin;
};

struct StageScratch {
  Buffer<u8> bytes;
  Buffer<u16> states;
  Buffer<u32> positions;
  Buffer<u64> bits;
  Buffer<Span> matches;
  Buffer<Character> characters[2];
  // The regex library's own memory, made on first use.
  std::shared_ptr<void> regex;
};

// Where a piece of text lies in the whole.
struct Place {
  // False where the piece goes on from the chunk before.
  bool opens = true;
  // It starts at the first character of the original.
  bool first = false;
  // Where it started, for what is added to it once it is empty.
  u32 origin = 0;
};

// The two characters on each side of a place where a long text might be cut into chunks.
using CutPoint = std::array<u32, 4>;

class Stage {
 public:
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  // A rewrite answers whether the halves can be rewritten apart, and changes the seam to what it
  // makes of it. A splitter answers whether it always cuts there, whatever else the text holds.
  virtual bool can_cut(CutPoint& /*cut_point*/) const { return false; }
};

class Rewrite : public Stage {
 public:
  // Returns a part of `text`, or the text of `out`, which the caller has reset.
  virtual Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const = 0;
};

// Words as positions in a text.
struct Cuts {
  Buffer<u32> starts, ends;

  size_t size() const { return starts.size(); }
  void clear() {
    starts.clear();
    ends.clear();
  }
  void push(size_t start, size_t end) {
    if (start == end) return;
    starts.push(static_cast<u32>(start));
    ends.push(static_cast<u32>(end));
  }
  // Lets write(starts, ends) add up to `most` words and return how many.
  template <class Write>
  void extend(size_t most, const Write& write) {
    const size_t count = size() + write(starts.room(most + 1), ends.room(most + 1));
    starts.resize(count);
    ends.resize(count);
  }
};

class Splitter : public Stage {
 public:
  // Appends the words of a piece that is not empty, at positions counted from `base`.
  virtual void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const = 0;
  // Whether the cuts are only for speed, and the piece is still one word to the caller.
  virtual bool keeps_word_whole() const { return false; }
  // Whether a word may start or end inside a character.
  virtual bool splits_characters() const { return false; }
};

// These may be null.
void transfer(Archive& archive, std::shared_ptr<const Rewrite>& rewrite);
void transfer(Archive& archive, std::shared_ptr<const Splitter>& splitter);

}  // namespace piecemill
