#include "stages/normalize/char_steps.hpp"

#include <numeric>

namespace piecemill {
namespace {

// A syllable is kSyllables + (lead * kVowelCount + vowel) * kTailCount + tail, with 0 for no tail.
namespace hangul {
constexpr u32 kSyllables = 0xAC00;
constexpr u32 kLeads = 0x1100;
constexpr u32 kVowels = 0x1161;
constexpr u32 kTails = 0x11A7;
constexpr u32 kLeadCount = 19;
constexpr u32 kVowelCount = 21;
constexpr u32 kTailCount = 28;
constexpr u32 kSyllableCount = kLeadCount * kVowelCount * kTailCount;
}  // namespace hangul

// A counting sort by combining class, which is stable and linear however many marks are stacked.
void sort_marks(std::span<Character> marks, const CharTable& classes) {
  u32 starts[257] = {};
  for (const Character mark : marks) ++starts[classes[mark.code] + 1];
  std::partial_sum(std::begin(starts), std::end(starts), starts);
  for (const Character mark : std::vector(marks.begin(), marks.end()))
    marks[starts[classes[mark.code]]++] = mark;
}

}  // namespace

CharMapping::CharMapping(Table<u32> keys, Table<u32> bounds, Table<u32> values)
    : keys_(std::move(keys)), bounds_(std::move(bounds)), values_(std::move(values)) {
  constexpr u32 kLongestImage = 4096;
  const auto bad_bounds = [](u32 start, u32 end) {
    return end < start || end - start > kLongestImage;
  };
  if (bounds_.size() != keys_.size() + 1 || bounds_[keys_.size()] != values_.size() ||
      std::ranges::adjacent_find(bounds_, bad_bounds) != bounds_.end() ||
      !std::ranges::is_sorted(keys_) || !std::ranges::all_of(values_, utf8::is_character)) {
    throw std::invalid_argument("a character mapping is malformed");
  }
  std::vector<CharTable::Range> ranges;
  ranges.reserve(keys_.size());
  for (const u32 key : keys_) ranges.push_back({key, key, 1});
  has_entry_ = CharTable(ranges);
}

std::span<const u32> CharMapping::operator[](const u32& code) const {
  if (!has_entry_.has(code)) return {&code, 1};
  const auto index = static_cast<size_t>(std::ranges::lower_bound(keys_, code) - keys_.begin());
  return {values_.data() + bounds_[index], bounds_[index + 1] - bounds_[index]};
}

void MapCharacters::apply(Buffer<Character>& text, Buffer<Character>& out) const {
  for (const auto& [code, from] : text) {
    const u8 action = actions_[code];
    if ((action & kDeleted) != 0) continue;
    if ((action & (kPadded | kBecomesSpace)) != 0) out.push({' ', from});
    if ((action & kBecomesSpace) != 0) continue;
    for (const u32 image : replaced_[code]) out.push({image, from});
    if ((action & kPadded) != 0) out.push({' ', from});
  }
}

UnicodeForm::UnicodeForm(CharMapping decompositions, CharTable combining_classes,
                         Table<Composition> compositions)
    : decompositions_(std::move(decompositions)),
      classes_(std::move(combining_classes)),
      compositions_(std::move(compositions)) {
  using namespace hangul;
  if (compositions_.empty()) return;
  std::ranges::sort(compositions_, {}, &Composition::pair);
  std::vector<CharTable::Range> seconds{{kVowels, kVowels + kVowelCount - 1, 1},
                                        {kTails + 1, kTails + kTailCount - 1, 1}};
  for (const Composition& row : compositions_) seconds.push_back({row.second, row.second, 1});
  seconds_ = CharTable(seconds);
}

u32 UnicodeForm::compose(u32 first, u32 second) const {
  using namespace hangul;
  if (!seconds_.has(second)) return 0;
  if (first - kLeads < kLeadCount && second - kVowels < kVowelCount) {
    return kSyllables + ((((first - kLeads) * kVowelCount) + second - kVowels) * kTailCount);
  }
  if (first - kSyllables < kSyllableCount && (first - kSyllables) % kTailCount == 0 &&
      second - kTails < kTailCount) {
    return first + second - kTails;
  }
  const u64 pair = Composition{first, second, 0}.pair();
  const Composition* const found =
      std::ranges::lower_bound(compositions_, pair, {}, &Composition::pair);
  return found != compositions_.end() && found->pair() == pair ? found->composite : 0;
}

// During `decompose` and `recompose`, the field `origin` holds a count instead: how many input
// characters this character replaces. `apply` turns the counts back into origins.
void UnicodeForm::decompose(const Buffer<Character>& text, Buffer<Character>& out,
                            size_t base) const {
  using namespace hangul;
  for (const Character& character : text) {
    if (const u32 index = character.code - kSyllables; index < kSyllableCount) {
      out.push({kLeads + (index / (kVowelCount * kTailCount)), 1});
      out.push({kVowels + (index / kTailCount % kVowelCount), 0});
      if (index % kTailCount != 0) out.push({kTails + (index % kTailCount), 0});
      continue;
    }
    u32 count = 1;
    for (const u32 part : decompositions_[character.code])
      out.push({part, std::exchange(count, 0)});
  }
  const auto class_of = [this](Character character) { return classes_[character.code]; };
  // Sort each run of marks.
  for (Character* start = out.data() + base; start < out.end(); ++start) {
    Character* end = start;
    while (end < out.end() && class_of(*end) != 0) ++end;
    if (end - start > 1 && !std::ranges::is_sorted(start, end, {}, class_of)) {
      sort_marks({start, end}, classes_);
    }
    start = end;
  }
}

// Composes each character with the last starter (a character of combining class 0), unless a mark
// of the same or a higher class lies between them.
void UnicodeForm::recompose(Buffer<Character>& text, size_t base) const {
  Character* starter = nullptr;
  Character* out = text.data() + base;
  for (const Character character : std::span(out, text.end())) {
    const u8 rank = classes_[character.code];
    const bool reachable =
        starter != nullptr && (starter + 1 == out || classes_[out[-1].code] < rank);
    if (const u32 composite = reachable ? compose(starter->code, character.code) : 0) {
      *starter = {composite, starter->origin + character.origin};
      continue;
    }
    if (rank == 0) starter = out;
    *out++ = character;
  }
  text.set_end(out);
}

void UnicodeForm::apply(Buffer<Character>& text, Buffer<Character>& out) const {
  if (text.empty()) return;
  const size_t base = out.size();
  decompose(text, out, base);
  if (!compositions_.empty()) recompose(out, base);
  // As in `tokenizers`, origins are assigned by position, so they do not follow reordered marks.
  size_t used = 0;
  for (Character& character : std::span(out.data() + base, out.end())) {
    const size_t count = character.origin;
    character.origin = text[count > 0 || used == 0 ? used : used - 1].origin;
    used += count;
  }
}

// The first character of the decomposition decides how `code` interacts with the text before it,
// and the last one how it interacts with the text after it.
u8 UnicodeForm::context_of(u32 code) const {
  const std::span<const u32> parts = decompositions_[code];
  u8 flags = 0;
  if (classes_.has(parts.front())) flags |= context::kContextual | context::kOrdered;
  if (seconds_.has(parts.front())) flags |= context::kContextual | context::kActive;
  if (!classes_.has(parts.back())) return flags;
  // A character that recomposes to itself is unaffected by a following mark that cannot compose.
  u32 whole = parts.front();
  for (const u32 part : parts.subspan(1)) whole = compose(whole, part);
  return whole == code ? flags : flags | context::kOrdered;
}

}  // namespace piecemill
