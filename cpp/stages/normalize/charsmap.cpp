#include "stages/normalize/charsmap.hpp"

#include <numeric>
#include <tuple>

#include "base/archive.hpp"

namespace piecemill {
namespace {

// `tokenizers` looks a grapheme up as a whole only if it has at most this many bytes.
constexpr size_t kShortGrapheme = 5;
// In bytes. `piecemill.spec.charsmap` has the same limit.
constexpr size_t kLongestKey = 1024;
// A unit is one 32-bit entry of the double array. With this bit set, it is a value: the position of
// a replacement. Otherwise it is a node, with 8 bits of label, a bit for whether a key ends here, a
// bit for whether the offset is multiplied by 256, and 22 bits of offset.
constexpr u32 kIsValue = 1U << 31;

u32 label_of(u32 unit) { return unit & (kIsValue | 0xFF); }
u32 offset_of(u32 unit) { return (unit >> 10) << ((unit & 0x200) >> 6); }
bool ends_key(u32 unit) { return (unit & 0x100) != 0; }

bool is_control(u8 kind) { return kind >= kCr && kind <= kControl; }
bool is_extend(u8 kind) { return kind >= kExtend && kind <= kLinker; }

bool hangul_joins(u8 before, u8 after) {
  if (before == kL) return after == kL || after == kV || after == kLv || after == kLvt;
  if (before == kLv || before == kV) return after == kV || after == kT;
  return (before == kLvt || before == kT) && after == kT;
}

}  // namespace

Charsmap::Charsmap(std::string_view blob) {
  if (blob.size() < 4) return;
  const std::string_view trie = blob.substr(4, load<u32>(blob.data()));
  units_ = Table(std::vector<u32>(trie.size() / 4));
  std::copy_n(bytes_of(trie), units_.size() * 4, reinterpret_cast<u8*>(units_.data()));
  replacements_ = blob.substr(4 + trie.size());
}

void Charsmap::transfer(Archive& archive) {
  constexpr size_t kLongestReplacement = 255;
  archive(units_, replacements_);
  for (size_t at = 0; at < units_.size(); ++at) {
    if (units_[at] >= kIsValue || !ends_key(units_[at])) continue;
    const size_t leaf = at ^ offset_of(units_[at]);
    Archive::require(leaf < units_.size(), "a character map");
    const size_t start = units_[leaf] & ~kIsValue;
    Archive::require(
        start < replacements_.size() && !utf8::is_continuation(bytes_of(replacements_)[start]),
        "a character map");
  }
  size_t length = 0;
  const auto is_short = [&](char byte) {
    return (length = byte == 0 ? 0 : length + 1) <= kLongestReplacement;
  };
  Archive::require_all(replacements_, is_short, "a character map");
}

// Walks down the trie one byte at a time. The map must not be empty.
class Charsmap::Walk {
 public:
  explicit Walk(const Charsmap& map) : map_(map), node_(offset_of(map.units_[0])) {}

  // Returns false if no key continues with this byte.
  bool follow(u8 byte) {
    node_ ^= byte;
    unit_ = node_ < map_.units_.size() ? map_.units_[node_] : 0;
    node_ ^= offset_of(unit_);
    return byte != 0 && ++size_ <= kLongestKey && label_of(unit_) == byte;
  }
  bool is_at_key() const { return ends_key(unit_); }
  std::string_view replacement() const {
    return &map_.replacements_[map_.units_[node_] & ~kIsValue];
  }

 private:
  const Charsmap& map_;
  size_t node_;
  size_t size_ = 0;
  u32 unit_ = 0;
};

std::optional<Charsmap::Match> Charsmap::find(std::span<const Character> text, bool longest) const {
  std::optional<Match> match;
  if (empty()) return match;
  Walk walk(*this);
  for (size_t index = 0; index < text.size(); ++index) {
    u8 bytes[4];
    for (const u8 byte : std::span(bytes, utf8::write(text[index].code, bytes))) {
      if (!walk.follow(byte)) return match;
    }
    if (!walk.is_at_key()) continue;
    match = {index + 1, walk.replacement()};
    if (!longest) break;
  }
  return match;
}

void Charsmap::rewrite(std::string_view text, Buffer<u8>& out) const {
  while (!text.empty()) {
    std::string_view written = text.substr(0, 1);
    size_t used = 1;
    Walk walk(*this);
    for (size_t size = 0; size < text.size() && walk.follow(bytes_of(text)[size]); ++size) {
      if (walk.is_at_key()) std::tie(written, used) = std::pair(walk.replacement(), size + 1);
    }
    out.append(bytes_of(written), written.size());
    text.remove_prefix(used);
  }
}

// Searches the trie depth first. Keys share their suffixes, so a node can be reached by several
// paths. It is visited again only if the new path is shorter, which lets longer suffixes fit within
// `most_bytes`.
CharTable Charsmap::followers(size_t most_bytes) const {
  constexpr size_t kMostSteps = 4'000'000;
  // A unit's index XOR its label is the base of its parent's children. Use that to link siblings.
  constexpr u32 kEnd = ~0U;
  std::vector<u32> first_child(units_.size() + 256, kEnd);
  std::vector<u32> sibling(units_.size(), kEnd);
  for (u32 at = 0; at < units_.size(); ++at) {
    const u32 label = label_of(units_[at]);
    if (label - 1 < 255) sibling[at] = std::exchange(first_child[at ^ label], at);
  }
  struct Visit {
    size_t node, depth;
    // The bytes so far of the character being read.
    u8 bytes[4];
    u32 byte_count;
  };
  std::vector<Visit> pending;
  if (!units_.empty()) pending.push_back({offset_of(units_[0]), 0, {}, 0});
  // For each node, the smallest depth at which it was reached at a character boundary.
  std::vector<size_t> seen(units_.size(), most_bytes);
  std::vector<CharTable::Range> found;
  for (size_t steps = 0; !pending.empty();) {
    const Visit parent = pending.back();
    pending.pop_back();
    if (parent.node >= units_.size()) continue;
    for (u32 at = first_child[parent.node]; at != kEnd; at = sibling[at]) {
      // Only a malicious map takes this long. Calling every character a follower is slow but safe.
      if (++steps > kMostSteps) return CharTable({{{0, utf8::kCodePoints - 1, 1}}});
      Visit child = parent;
      child.node = at ^ offset_of(units_[at]);
      child.bytes[child.byte_count++] = static_cast<u8>(units_[at]);
      if (++child.depth > most_bytes) continue;
      if (child.byte_count == utf8::length_from_lead(child.bytes[0])) {
        if (utf8::valid_length(child.bytes, child.byte_count) == 0) continue;
        const u32 code = utf8::peek(child.bytes);
        if (child.depth > child.byte_count) found.push_back({code, code, 1});
        child.byte_count = 0;
        if (child.node >= units_.size() || seen[child.node] <= child.depth) continue;
        seen[child.node] = child.depth;
      }
      pending.push_back(child);
    }
  }
  return CharTable(found);
}

GraphemeCharsmap::GraphemeCharsmap(std::string_view blob, CharTable graphemes)
    : map_(blob), graphemes_(std::move(graphemes)), followers_(map_.followers(kShortGrapheme)) {}

// Returns the number of characters in the extended grapheme cluster (Unicode's UAX #29) at the
// start of `text`. Three of its rules look back further than one character, so the loop tracks
// whether the text so far ends in a pictograph and its extenders, in a consonant followed by a
// linker, or in an odd number of regional indicators.
size_t GraphemeCharsmap::grapheme_size(std::span<const Character> text) const {
  bool pictograph = false;
  bool consonant = false;
  bool linked = false;
  size_t regionals = 0;
  size_t size = 1;
  for (; size < text.size(); ++size) {
    const u8 before = graphemes_[text[size - 1].code];
    const u8 after = graphemes_[text[size].code];
    if (before == kCr && after == kLf) continue;
    if (is_control(before) || is_control(after)) break;
    const bool emoji_goes_on = pictograph && before == kZwj;
    pictograph = before == kPictograph || (pictograph && is_extend(before));
    linked = consonant && (before == kLinker || (linked && before != kConsonant));
    consonant = before == kConsonant || (consonant && before >= kConjunctExtend && before <= kZwj);
    regionals = before == kRegional ? regionals + 1 : 0;
    const bool joins =
        is_extend(after) || after == kZwj || after == kSpacingMark || before == kPrepend ||
        hangul_joins(before, after) || (emoji_goes_on && after == kPictograph) ||
        (consonant && linked && after == kConsonant) || (regionals % 2 == 1 && after == kRegional);
    if (!joins) break;
  }
  return size;
}

void GraphemeCharsmap::apply(Buffer<Character>& text, Buffer<Character>& out) const {
  const size_t base = out.size();
  bool last_was_inserted = false;
  bool lost_first = false;
  // The new characters get the origins of the old ones in order. Any extra ones get the last.
  const auto replace = [&](std::span<const Character> old) {
    const auto match = map_.find(old, false);
    if (!match) return false;
    size_t index = 0;
    utf8::for_each(match->replacement, [&](u32 code) {
      out.push({code, old[std::min(index++, old.size() - 1)].origin});
    });
    // When a deletion follows an insertion, `tokenizers` gives the inserted character the deleted
    // character's origin.
    if (index == 0 && last_was_inserted) out.back().origin = old[0].origin;
    lost_first |= out.size() == base && origin::is_first(old[0].origin);
    last_was_inserted = index > old.size();
    return true;
  };
  for (std::span<const Character> rest(text.data(), text.size()); !rest.empty();) {
    const auto grapheme = rest.first(grapheme_size(rest));
    rest = rest.subspan(grapheme.size());
    size_t bytes = 0;
    for (const auto& [code, from] : grapheme) {
      bytes += 1 + size_t{code >= 0x80} + size_t{code >= 0x800} + size_t{code >= 0x10000};
    }
    if (grapheme.size() > 1 && bytes <= kShortGrapheme && replace(grapheme)) continue;
    for (const Character& character : grapheme) {
      if (replace({&character, 1})) continue;
      out.push(character);
      last_was_inserted = false;
    }
  }
  // If the text's first character was deleted, `tokenizers` treats the next one as the first.
  if (!lost_first || out.size() == base) return;
  const u32 first = out[base].origin;
  for (size_t at = base; at < out.size() && out[at].origin == first; ++at) {
    out[at].origin |= origin::kAsIfFirst;
  }
}

u8 GraphemeCharsmap::context_of(u32 code) const {
  const u8 kind = graphemes_[code];
  const Character alone{code, 0};
  const auto match = map_.find({&alone, 1}, false);
  // Deleting a character can change its neighbours' origins.
  if (match && match->replacement.empty()) return context::kContextual | context::kActive;
  const bool contextual = kind == kCr || (kind >= kExtend && kind <= kT);
  const bool fragile = match && kind != kLf && kind != kControl;
  // Many followers are ordinary characters. Those can only share a grapheme with a contextual
  // neighbour, so kFragile is enough for them.
  const u8 following = contextual ? context::kActive : context::kFragile;
  return (contextual ? context::kContextual : 0) | (fragile ? context::kFragile : 0) |
         (followers_.has(code) ? following : 0);
}

LongestCharsmap::LongestCharsmap(std::string_view blob,
                                 const std::vector<std::string>& protected_strings)
    : map_(blob),
      followers_(map_.followers(kLongestKey)),
      alphabet_(
          std::accumulate(protected_strings.begin(), protected_strings.end(), std::string())) {
  Trie::Keys keys;
  std::vector<CharTable::Range> in_protected;
  for (const std::string& text : protected_strings) {
    alphabet_.append(text, keys.labels);
    keys.finish_key(1);
    if (utf8::count(text) > 1)
      utf8::for_each(text, [&](u32 code) { in_protected.push_back({code, code, 1}); });
  }
  protected_ = Trie(keys, alphabet_.size());
  in_protected_ = CharTable(in_protected);
}

void LongestCharsmap::apply(Buffer<Character>& text, Buffer<Character>& out) const {
  for (std::span<const Character> rest(text.data(), text.size()); !rest.empty();) {
    size_t used = 0;
    protected_.walk(
        protected_.root(), std::min<size_t>(rest.size(), Trie::kDeepest),
        [&](u32 at) { return alphabet_[rest[at].code]; },
        [&](Trie::Match match) { used = match.length; });
    const auto match = used == 0 ? map_.find(rest, true) : std::nullopt;
    if (match) {
      used = match->characters;
      size_t index = 0;
      utf8::for_each(match->replacement,
                     [&](u32 code) { out.push({code, rest[std::min(index++, used - 1)].origin}); });
    } else {
      used = std::max<size_t>(used, 1);
      out.append(rest.data(), used);
    }
    rest = rest.subspan(used);
  }
}

// A key of several characters needs no flag on its first character. The followers are contextual,
// which puts the first character into their cluster.
u8 LongestCharsmap::context_of(u32 code) const {
  if (followers_.has(code)) return context::kContextual | context::kActive;
  if (!in_protected_.has(code)) return 0;
  const Character alone{code, 0};
  return context::kContextual | (map_.find({&alone, 1}, true) ? context::kActive : 0);
}

}  // namespace piecemill
