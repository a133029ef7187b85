// The types shared by the stages that run before the model, and the two kinds of stage: a `Rewrite`
// changes text, as a normalizer does, and a `Splitter` cuts it into words, as a pre-tokenizer does.
//
// A stage is given one piece of text at a time: the stretch between two added tokens, or a word
// that an earlier splitter produced. A long text is also processed in chunks: see `CutPoint`.
//
// Text is UTF-8 and lies in buffers that belong to one thread. A stage that changes nothing returns
// its input, and no stage allocates once the buffers have grown.
#pragma once

#include <array>
#include <memory>

#include "base/buffer.hpp"
#include "base/tokens.hpp"
#include "base/utf8.hpp"
#include "simd/kernels.hpp"

namespace piecemill {

// Offsets are computed from origins, which `tokenizers` calls alignments. A byte's origin is the
// index of the character in the caller's text that the byte came from, combined with these flags.
namespace origin {
// The byte was inserted before that character, so its offsets are an empty range.
inline constexpr u32 kEmpty = 1U << 31;
// The characters before this byte were deleted, and `tokenizers` then treats it as the start of the
// text. That matters to Metaspace's `prepend_scheme="first"`.
inline constexpr u32 kAsIfFirst = 1U << 30;
inline u32 start(u32 value) { return value & (kAsIfFirst - 1); }
inline u32 end(u32 value) { return start(value) + u32{value < kEmpty}; }
inline bool is_first(u32 value) { return start(value) == 0 || (value & kAsIfFirst) != 0; }
}  // namespace origin

struct Text {
  u8* data = nullptr;
  u32 size = 0;
  // One origin for each byte, or null if the call does not need origins.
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
  // Appends bytes that all have the origin `from`. The copy may read up to kSlack bytes past them.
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
      throw std::length_error("a normalized text exceeds the limit of 1,073,741,824 bytes");
    }
    return bytes.room(size);
  }

  bool with_origins_ = false;
};

// A constant string followed by spare bytes, so that vector code can read past its end.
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

// Working memory that a thread's stages reuse from call to call.
struct StageScratch {
  Buffer<u8> bytes;
  Buffer<u16> states;
  Buffer<u32> positions;
  Buffer<u64> bits;
  Buffer<Span> matches;
  Buffer<Character> characters[2];
  // PCRE2's match data and stack, allocated on first use.
  std::shared_ptr<void> regex;
};

// Where a piece of text lies in the caller's whole text.
struct Place {
  // False if the piece began in the previous chunk, so that this is only the rest of it.
  bool opens = true;
  // The piece starts at the first character of the caller's text.
  bool first = false;
  // The piece goes on after this text, in the middle of a word.
  bool unfinished = false;
  // The origin of the piece's start. Text that is inserted into an empty piece gets this origin.
  u32 origin = 0;
};

// A long text is cut into chunks, so that threads can share it and truncation can stop early. A cut
// must not change the ids. A candidate position is judged by the four characters around it:
// elements 0 and 1 come before the cut, and 2 and 3 after it.
using CutPoint = std::array<u32, 4>;

class Stage {
 public:
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  // Whether the text may be cut here. For a rewrite, that means that rewriting the two halves
  // separately gives the same result. It also updates `cut_point` to the characters that the next
  // stage will see. For a splitter, it means that a word always ends here, whatever else the text
  // contains.
  virtual bool can_cut(CutPoint& /*cut_point*/) const { return false; }
};

class Rewrite : public Stage {
 public:
  // Returns a slice of `text`, or else the contents of `out`. The caller must have reset `out`.
  virtual Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const = 0;
};

// A list of words, as byte ranges of a text. Empty words are never stored.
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
  // Removes the last word, and returns its end.
  u32 pop() {
    starts.resize(size() - 1);
    return ends.resize(size())[size()];
  }
  // Calls write(starts, ends), which appends up to `most` words and returns how many it wrote.
  template <class Write>
  void extend(size_t most, const Write& write) {
    const size_t count = size() + write(starts.room(most + 1), ends.room(most + 1));
    starts.resize(count);
    ends.resize(count);
  }
};

class Splitter : public Stage {
 public:
  // Appends the words of `piece`, which must not be empty. `base` is added to every position.
  virtual void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const = 0;
  // Whether the start of a piece always gives the piece's first words, of which only the last may
  // be incomplete.
  virtual bool ignores_what_follows() const { return false; }
  // True if the cuts only help the word cache, and word ids still count the piece as one word.
  virtual bool keeps_word_whole() const { return false; }
  // Whether a word may start or end inside a character.
  virtual bool splits_characters() const { return false; }
};

// These write a stage to a compiled file, or read it back. The pointer may be null.
void transfer(Archive& archive, std::shared_ptr<const Rewrite>& rewrite);
void transfer(Archive& archive, std::shared_ptr<const Splitter>& splitter);

}  // namespace piecemill
