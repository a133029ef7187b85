// The normalizers that work on a whole piece of text, and so cannot be fused into a CharMap.
#pragma once

#include "stages/finders.hpp"

namespace piecemill {

// Replaces each match with a string, which gets the origin of the match's last character.
class Replace : public Rewrite {
 public:
  Replace() = default;
  void transfer(Archive& archive);
  Replace(std::shared_ptr<const Finder> finder, std::string_view content)
      : finder_(std::move(finder)), content_(content) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;

 private:
  std::shared_ptr<const Finder> finder_;
  Literal content_;
};

// Replaces each run of spaces with one.
class SqueezeSpaces final : public Replace {
 public:
  SqueezeSpaces() : Replace(std::make_shared<SpaceRunFinder>(), " ") {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
};

// Strips characters from the ends. The table marks each character with kLeft, kRight or both.
class Trim final : public Rewrite {
 public:
  static constexpr u8 kLeft = 1;
  static constexpr u8 kRight = 2;

  Trim() = default;
  void transfer(Archive& archive);
  explicit Trim(CharTable sides) : sides_(std::move(sides)) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
  // The end of every chunk is trimmed, so a chunk must not end in a character that is stripped.
  bool can_cut(CutPoint& cut_point) const override { return !sides_.has(cut_point[1]); }

 private:
  CharTable sides_;
};

// Puts a string before or after the text.
class Affix final : public Rewrite {
 public:
  enum class When : u8 {
    kAlways,
    kNonempty,
    // The text contains something other than spaces.
    kNonblank,
    // The text is not empty and does not already start with the string.
    kAbsent,
    // Like kAbsent, but only for the piece at the start of the caller's text.
    kAbsentAndFirst,
    // The piece is not empty and is at the start of the caller's text.
    kFirst,
  };

  Affix() = default;
  void transfer(Archive& archive);
  Affix(std::string_view content, bool in_front, When when)
      : content_(content), in_front_(in_front), when_(when) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
  // A suffix forbids all cuts, because every chunk would get one. A prefix goes on the first chunk
  // only, so that chunk alone must show whether the text is blank.
  bool can_cut(CutPoint& cut_point) const override {
    return in_front_ && (when_ != When::kNonblank || cut_point[1] != ' ');
  }

 private:
  bool is_wanted(Text text, Place place) const;

  Literal content_;
  bool in_front_ = false;
  When when_ = When::kAlways;
};

// ByteLevel's mapping: replaces each byte with its printable character, such as "Ġ" for a space.
class SpellBytes final : public Rewrite {
 public:
  void transfer(Archive& /*archive*/) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
};

}  // namespace piecemill
