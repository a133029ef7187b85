// How each stage is written to a compiled file and read back. One `transfer` function does both:
// see base/archive.hpp.
//
// The file is not trusted, so `transfer` also checks everything that the stage's code relies on.
// Above all, text must stay valid UTF-8 and words must be whole characters. If a stage's checks
// need constants from its own source file, its `transfer` is in that file.
#include "base/archive.hpp"
#include "stages/added_tokens.hpp"
#include "stages/decode/decoder.hpp"
#include "stages/normalize/char_map.hpp"
#include "stages/normalize/charsmap.hpp"
#include "stages/normalize/rewrites.hpp"
#include "stages/split/automaton_splitter.hpp"
#include "stages/split/pattern_scanner.hpp"

namespace piecemill {

void transfer(Archive& archive, std::shared_ptr<const Finder>& finder) {
  archive.one_of<LiteralFinder, SpaceRunFinder, RegexFinder>(finder);
}

void transfer(Archive& archive, std::shared_ptr<const CharStep>& step) {
  archive.one_of<MapCharacters, UnicodeForm, GraphemeCharsmap, LongestCharsmap>(step);
  Archive::require(step != nullptr, "a normalizer");
}

void transfer(Archive& archive, std::shared_ptr<const Rewrite>& rewrite) {
  archive.one_of<CharMap, Replace, SqueezeSpaces, Trim, Affix, SpellBytes>(rewrite);
}

void transfer(Archive& archive, std::shared_ptr<const Splitter>& splitter) {
  archive.one_of<PatternScanner, AutomatonSplitter, MatchSplitter, ClassSplitter, SpaceSplitter,
                 LengthSplitter, ScriptSplitter>(splitter);
}

void Literal::transfer(Archive& archive) {
  std::string text(view());
  archive(text);
  if (archive.opening()) *this = Literal(text);
}

void LiteralFinder::transfer(Archive& archive) {
  archive(literal_, first_, second_);
  Archive::require(literal_.size() > 0, "a pattern");
}

void RegexFinder::transfer(Archive& archive) {
  archive(pattern_);
  if (archive.opening()) compile();
}

// The trie is not stored, because rebuilding it is faster than validating it.
void AddedMatcher::transfer(Archive& archive) {
  archive.each(tokens_, [&](AddedToken& token) {
    archive(token.id, token.text, token.single_word, token.lstrip, token.rstrip, token.special);
    Archive::require(token.id < kNoId, "an added token");
  });
  archive(rules_.classes, rules_.longest_first);
  if (archive.opening()) *this = AddedMatcher(std::move(tokens_), std::move(rules_));
}

void CharMapping::transfer(Archive& archive) {
  archive(keys_, bounds_, values_);
  if (archive.opening()) *this = CharMapping(keys_, bounds_, values_);
}

void MapCharacters::transfer(Archive& archive) { archive(actions_, replaced_); }

void UnicodeForm::transfer(Archive& archive) {
  archive(decompositions_, classes_, seconds_, compositions_);
  Archive::require_all(
      compositions_, [](Composition row) { return utf8::is_character(row.composite); },
      "a normal form");
}

void GraphemeCharsmap::transfer(Archive& archive) { archive(map_, graphemes_); }

void LongestCharsmap::transfer(Archive& archive) {
  archive(map_, alphabet_);
  protected_.transfer(archive, alphabet_.size(), 1);
}

void Replace::transfer(Archive& archive) {
  archive(finder_, content_);
  Archive::require(finder_ != nullptr, "a replacement");
}

void Trim::transfer(Archive& archive) { archive(sides_); }

void Affix::transfer(Archive& archive) { archive(content_, in_front_, when_); }

// Only the class combinations that real Unicode data produces are accepted. With those, the scalar
// matcher always advances, and by whole characters.
void PatternScanner::transfer(Archive& archive) {
  using namespace pattern_class;
  static constexpr u8 kClasses[] = {
      kLetter, kLetter | kCapital, kLetter | kLowercase, kLetter | kMark, kDigit,
      kSpace,  kSpace | kNewline};
  archive(rules_.family, rules_.digits, rules_.contractions, rules_.long_s,
          rules_.whole_last_space);
  classes_.transfer(archive, [](u8 value) { return std::ranges::count(kClasses, value) > 0; });
  Archive::require(rules_.family <= PatternFamily::kO200k &&
                       (rules_.digits < 2 || rules_.digits == 3) && classes_[' '] == kSpace &&
                       classes_['\''] == 0,
                   "a split pattern");
}

void MatchSplitter::transfer(Archive& archive) {
  archive(finder_, behavior_, invert_);
  Archive::require(finder_ != nullptr, "a split");
}

void ClassSplitter::transfer(Archive& archive) { archive(classes_); }

void SpaceSplitter::transfer(Archive& archive) {
  archive(rules_.mode, rules_.before_space, rules_.barriers, rules_.in_parts, rules_.part_ends,
          rules_.part_starts);
  bool is_valid = !rules_.barriers.has_any(0x80, 0xFF);
  for (size_t rule = 0; rule < 2; ++rule) {
    const ByteSet& before = rules_.part_ends[rule];
    const ByteSet& after = rules_.part_starts[rule];
    is_valid &= !before.has(' ') && !after.has(' ') &&
                !(before.has_any(0x80, 0xFF) && after.has_any(0x80, 0xBF));
  }
  Archive::require(is_valid, "a split at spaces");
}

void LengthSplitter::transfer(Archive& archive) {
  archive(length_);
  Archive::require(length_ > 0, "a split by length");
}

void ScriptSplitter::transfer(Archive& archive) { archive(scripts_); }

void Decoder::transfer(Archive& archive) {
  const auto transfer_edit = [&](TokenEdit& edit) {
    archive(edit.action, edit.text, edit.other, edit.start, edit.stop, edit.finder);
    Archive::require(
        (edit.action != TokenEdit::Action::kReplaceMatches || edit.finder != nullptr) &&
            (edit.action != TokenEdit::Action::kStrip || !edit.text.empty()),
        "a decoder");
  };
  archive.each(rules_.passes, [&](DecodePass& pass) {
    for (auto* edits : {&pass.middle, &pass.first, &pass.last, &pass.only})
      archive.each(*edits, transfer_edit);
    archive(pass.drops_repeats, pass.fuses);
  });
  archive(rules_.first_until_text, rules_.skips_end_runs, rules_.spoils_byte_runs,
          rules_.denormalization, tokens_, flags_, entries_, long_texts_);
  Archive::require(!rules_.passes.empty() && flags_.size() == tokens_.size() &&
                       entries_.size() == size() + 1 && entries_[size()].tag == Entry::kIsUnknown,
                   "the decoder");
  const auto is_valid = [count = static_cast<u32>(long_texts_.size())](const Entry& entry) {
    return (entry.tag < Entry::kElsewhere) | (load<u32>(entry.bytes) < count);
  };
  Archive::require_all(entries_, is_valid, "the decoder");
  if (archive.opening()) read_rules();
}

}  // namespace piecemill
