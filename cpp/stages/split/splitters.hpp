// Stages that cut text into words. Most regexes go to pattern_scanner.hpp or
// automaton_splitter.hpp.
#pragma once

#include "stages/finders.hpp"

namespace piecemill {

// Cuts at a finder's matches in any of the ways that `tokenizers` has.
class MatchSplitter final : public Splitter {
 public:
  enum class Behavior : u8 { kRemoved, kIsolated, kWithPrevious, kWithNext, kContiguous };

  // Whether two neighbouring parts are one word, by whether each is a delimiter.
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

// Cuts by each character's `word_class`.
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

// Cuts before spaces, which stand for a marker such as U+2581.
class SpaceSplitter final : public Splitter {
 public:
  SpaceSplitter() = default;
  void transfer(Archive& archive);
  explicit SpaceSplitter(const SpaceRules& rules) : rules_(rules) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;
  bool keeps_word_whole() const override { return rules_.mode == SpaceRules::kUnspanned; }

 private:
  SpaceRules rules_;
};

class LengthSplitter final : public Splitter {
 public:
  LengthSplitter() = default;
  void transfer(Archive& archive);
  explicit LengthSplitter(size_t length) : length_(length) {}
  void split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const override;

 private:
  size_t length_ = 0;
};

// Cuts where the script changes. Script 0 goes with any, and is dropped at the start.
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
