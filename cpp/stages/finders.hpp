// Ways of finding what a stage replaces or cuts at.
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
  // Whether a match could hold this character, or depend on it.
  virtual bool may_involve(u32 /*code*/) const { return true; }
};

// It may be null.
void transfer(Archive& archive, std::shared_ptr<const Finder>& finder);

class LiteralFinder final : public Finder {
 public:
  LiteralFinder() = default;
  void transfer(Archive& archive);
  // The text must not be empty.
  explicit LiteralFinder(std::string_view text);
  void find_all(Text text, StageScratch& scratch) const override;
  bool may_involve(u32 code) const override;
  // The first match from `at`, or the text's size.
  size_t find(Text text, size_t at) const;

 private:
  Literal literal_;
  ByteSet first_, second_;
};

// Two or more spaces.
class SpaceRunFinder final : public Finder {
 public:
  SpaceRunFinder() { space_.add(' '); }
  void transfer(Archive& /*archive*/) {}
  void find_all(Text text, StageScratch& scratch) const override;
  bool may_involve(u32 code) const override { return code == ' '; }

 private:
  ByteSet space_;
};

// A PCRE2 pattern.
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
