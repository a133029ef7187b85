// The simple pre-tokenizers. Most regexes are instead handled by pattern_scanner.hpp or
// automaton_splitter.hpp.
#pragma once

#include "stages/finders.hpp"

namespace piecemill {

// Splits at a pattern's matches, with any `SplitDelimiterBehavior` of `tokenizers`.
class MatchSplitter final : public Splitter {
 public:
  enum class Behavior : u8 { kRemoved, kIsolated, kWithPrevious, kWithNext, kContiguous };

  // Whether two adjacent parts belong to one word. `first` and `second` say which are delimiters.
  static bool joins(Behavior behavior, bool first, bool second) {
    return (behavior == Behavior::kWithPrevious && !first && second) ||
           (behavior == Behavior::kWithNext && first && !second) ||
           (behavior == Behavior::kContiguous && first == second);
  }

  MatchSplitter() = default;
  void transfer(Archive& archive);
  MatchSplitter(std::shared_ptr<const Finder> finder, Behavior behavior, bool invert)
      : finder_(std::move(finder)), behavior_(behavior), invert_(invert) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;

 private:
  std::shared_ptr<const Finder> finder_;
  Behavior behavior_ = Behavior::kRemoved;
  bool invert_ = false;
};

// Splits by each character's `word_class`. This implements Whitespace, BertPreTokenizer, Digits and
// the like.
class ClassSplitter final : public Splitter {
 public:
  ClassSplitter() = default;
  void transfer(Archive& archive);
  explicit ClassSplitter(CharTable classes) : classes_(std::move(classes)) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;

 private:
  CharTable classes_;
};

// Splits before spaces, as Metaspace does. The core keeps a space where `tokenizers` writes "▁".
class SpaceSplitter final : public Splitter {
 public:
  SpaceSplitter() = default;
  void transfer(Archive& archive);
  explicit SpaceSplitter(const SpaceRules& rules) : rules_(rules) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;
  bool ignores_what_follows() const override { return true; }
  bool keeps_word_whole() const override { return rules_.mode == SpaceRules::kUnspanned; }

 private:
  SpaceRules rules_;
};

// The FixedLength pre-tokenizer: every word has `length` characters, except perhaps the last.
class LengthSplitter final : public Splitter {
 public:
  LengthSplitter() = default;
  void transfer(Archive& archive);
  explicit LengthSplitter(size_t length) : length_(length) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;

 private:
  size_t length_ = 0;
};

// The UnicodeScripts pre-tokenizer: splits where the script changes. Characters of script 0 join
// any word, and are dropped at the start of the text.
class ScriptSplitter final : public Splitter {
 public:
  ScriptSplitter() = default;
  void transfer(Archive& archive);
  explicit ScriptSplitter(CharTable scripts) : scripts_(std::move(scripts)) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;

 private:
  CharTable scripts_;
};

}  // namespace piecemill
