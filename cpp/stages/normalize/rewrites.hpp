// Stages that rewrite a piece of text as a whole.
#pragma once

#include "stages/finders.hpp"

namespace piecemill {

// Replaces each match, which gives the new text the origin of its last character.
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

// Deletes characters at the ends. The table says at which ends each one goes.
class Trim final : public Rewrite {
 public:
  static constexpr u8 kLeft = 1;
  static constexpr u8 kRight = 2;

  Trim() = default;
  void transfer(Archive& archive);
  explicit Trim(CharTable sides) : sides_(std::move(sides)) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
  // A chunk's end is trimmed as if it were the text's, so there must be nothing there to trim.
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
    kNonblank,
    // The text is not empty and does not already start with the string.
    kAbsent,
    // As kAbsent, and the text is the start of the original.
    kAbsentAndFirst,
    // The text is not empty and is the start of the original.
    kFirst,
  };

  Affix() = default;
  void transfer(Archive& archive);
  Affix(std::string_view content, bool in_front, When when)
      : content_(content), in_front_(in_front), when_(when) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
  // Only the first chunk gets a prefix, so it must be able to decide. Every chunk would get a
  // suffix.
  bool can_cut(CutPoint& cut_point) const override {
    return in_front_ && (when_ != When::kNonblank || cut_point[1] != ' ');
  }

 private:
  bool is_wanted(Text text, Place place) const;

  Literal content_;
  bool in_front_ = false;
  When when_ = When::kAlways;
};

// Writes each byte as its character in the byte-level alphabet.
class SpellBytes final : public Rewrite {
 public:
  void transfer(Archive& /*archive*/) {}
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
};

}  // namespace piecemill
