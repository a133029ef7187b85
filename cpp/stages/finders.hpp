// Searches for a pattern, on behalf of the stages that replace it or split at it.
#pragma once

#include "base/char_table.hpp"
#include "stages/text.hpp"

namespace piecemill {

class Finder {
 public:
  Finder() = default;
  Finder(const Finder&) = delete;
  Finder& operator=(const Finder&) = delete;
  virtual ~Finder() = default;

  // Sets `scratch.matches` to the matches in order, which do not overlap but may be empty.
  virtual void find_all(Text text, StageScratch& scratch) const = 0;
  // Whether a match could contain this character or depend on it. True is always a safe answer.
  virtual bool may_involve(u32 /*code*/) const { return true; }
};

// Writes a finder to a compiled file, or reads it back. The pointer may be null.
void transfer(Archive& archive, std::shared_ptr<const Finder>& finder);

class LiteralFinder final : public Finder {
 public:
  LiteralFinder() = default;
  void transfer(Archive& archive);
  // The text must not be empty.
  explicit LiteralFinder(std::string_view text);
  void find_all(Text text, StageScratch& scratch) const override;
  bool may_involve(u32 code) const override;
  // The position of the first match at or after `at`, or the text's size if there is none.
  size_t find(Text text, size_t at) const;

 private:
  Literal literal_;
  ByteSet first_, second_;
};

// Finds runs of two or more spaces, like the regex " {2,}".
class SpaceRunFinder final : public Finder {
 public:
  SpaceRunFinder() { space_.add(' '); }
  void transfer(Archive& /*archive*/) {}
  void find_all(Text text, StageScratch& scratch) const override;
  bool may_involve(u32 code) const override { return code == ' '; }

 private:
  ByteSet space_;
};

// Finds any other regex, with PCRE2.
class RegexFinder final : public Finder {
 public:
  RegexFinder() = default;
  void transfer(Archive& archive);
  explicit RegexFinder(std::string_view pattern) : pattern_(pattern) { compile(); }
  void find_all(Text text, StageScratch& scratch) const override;

 private:
  void compile();

  std::string pattern_;
  std::shared_ptr<void> code_;
  bool compiled_to_machine_code_ = false;
};

}  // namespace piecemill
