// Starting from a character's token instead of its bytes gives the same result if two things hold.
// First, no merge with a neighbour takes an outer part of the character before the character is
// formed. Such a merge would have to rank before the inner merge that uses the part, and match the
// neighbouring byte. Second, no merge that uses the token ranks before the merges that form it.
//
// For example, say "é" is formed by C3 + A9 at rank 50, and there is a merge A9 + "s" at rank 20.
// That merge would take the A9 first, so "s" is a conflict after "é", and there the character
// starts as bytes. The same merge at rank 80 would come too late to matter.
#include "models/whole_characters.hpp"

#include <map>
#include <unordered_map>

namespace piecemill {
namespace {

// A merge that joins part of a character to a token outside it. `neighbour` is that token's byte
// next to the character.
struct OuterMerge {
  u8 neighbour;
  u32 rank;
};
using OuterMerges = std::unordered_map<u32, std::vector<OuterMerge>>;

}  // namespace

WholeCharacters::WholeCharacters(const Vocab& vocab, const std::vector<Parts>& parts) {
  // For each token that is part of a character: the merges that join it to something on its left,
  // and to something on its right.
  OuterMerges outer_merges[2];
  std::vector<u32> first_use(parts.size(), MergeTable::kNoRank);
  for (const Parts& merge : parts) {
    if (!merge.exist()) continue;
    const std::string_view left = vocab.tokens[merge.left];
    const std::string_view right = vocab.tokens[merge.right];
    if (right.size() < utf8::length_from_lead(bytes_of(right)[0])) {
      outer_merges[0][merge.right].push_back({static_cast<u8>(left.back()), merge.rank});
    }
    if (left.size() <= 2 && utf8::is_continuation(bytes_of(left)[0])) {
      outer_merges[1][merge.left].push_back({bytes_of(right)[0], merge.rank});
    }
    for (const u32 id : {merge.left, merge.right})
      first_use[id] = std::min(first_use[id], merge.rank);
  }
  // The highest rank among the merges that form a token of up to three bytes.
  const auto formed_by = [&](u32 id) {
    u32 rank = parts[id].rank;
    for (const u32 part : {parts[id].left, parts[id].right}) {
      if (parts[part].exist()) rank = std::max(rank, parts[part].rank);
    }
    return rank;
  };
  // Characters with the same conflicts share one numbered entry. If the numbers run out, a
  // character simply starts as bytes.
  std::map<Conflicts, u32> numbers{{Conflicts{}, 0}};
  std::vector<Conflicts> listed(1);
  for (u32 id = 0; id < vocab.size(); ++id) {
    const std::string_view text = vocab.tokens[id];
    if (text.size() > 3 || !parts[id].exist() || vocab.is_special(id) || !vocab.matches_text(id) ||
        utf8::valid_length(bytes_of(text), text.size()) != text.size() ||
        first_use[id] <= formed_by(id)) {
      continue;
    }
    Conflicts conflicts{};
    // Go down the left and right edges of the character's merge tree. A part can be taken by a
    // neighbour until the token that contains it is formed.
    for (size_t side = 0; side < 2; ++side) {
      for (u32 whole = id; parts[whole].exist();) {
        const u32 limit = formed_by(whole);
        whole = side == 0 ? parts[whole].left : parts[whole].right;
        for (const OuterMerge& outer : outer_merges[side][whole]) {
          const u64 bit = u64{outer.rank <= limit} << (outer.neighbour % 64);
          conflicts[(side * 4) + (outer.neighbour / 64)] |= bit;
        }
      }
    }
    // In UTF-8, a character never comes after a lead byte or before a continuation byte.
    conflicts[3] = conflicts[6] = 0;
    const auto [entry, is_new] = numbers.try_emplace(conflicts, static_cast<u32>(listed.size()));
    if (entry->second >> (32 - kIdBits) != 0) continue;
    if (is_new) listed.push_back(conflicts);
    entries_[utf8::peek(bytes_of(text))] = (entry->second << kIdBits) | (id + 1);
  }
  conflicts_ = Table(std::move(listed));
}

}  // namespace piecemill
