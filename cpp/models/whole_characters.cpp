// Starting from a character's token changes nothing if two things hold. No merge may take one of
// its outer parts first: such a merge must rank before the inner merge that uses the part, and
// have the neighbouring byte at its edge. And no merge may want the token before it would exist.
//
// Say "é" is formed by C3 + A9 at rank 50, and there is a merge A9 + "s" at rank 20. That rival
// would take the A9 first, so "s" is a threat after "é": there the word starts from bytes. The
// same merge at rank 80 would come too late to matter.
#include "models/whole_characters.hpp"

#include <map>
#include <unordered_map>

namespace piecemill {
namespace {

// A merge that joins a part of a character to something outside, which has this byte at its edge.
struct Rival {
  u8 neighbour;
  u32 rank;
};
using Rivals = std::unordered_map<u32, std::vector<Rival>>;

}  // namespace

WholeCharacters::WholeCharacters(const Vocab& vocab, const std::vector<Parts>& parts) {
  // By part of a character: the merges that take it from the left, and from the right.
  Rivals rivals[2];
  std::vector<u32> first_use(parts.size(), MergeTable::kNoRank);
  for (const Parts& merge : parts) {
    if (!merge.exist()) continue;
    const std::string_view left = vocab.tokens[merge.left];
    const std::string_view right = vocab.tokens[merge.right];
    if (right.size() < utf8::length_from_lead(bytes_of(right)[0])) {
      rivals[0][merge.right].push_back({static_cast<u8>(left.back()), merge.rank});
    }
    if (left.size() <= 2 && utf8::is_continuation(bytes_of(left)[0])) {
      rivals[1][merge.left].push_back({bytes_of(right)[0], merge.rank});
    }
    for (const u32 id : {merge.left, merge.right})
      first_use[id] = std::min(first_use[id], merge.rank);
  }
  // The last rank needed to form a token of up to three bytes.
  const auto formed_by = [&](u32 id) {
    u32 rank = parts[id].rank;
    for (const u32 part : {parts[id].left, parts[id].right}) {
      if (parts[part].exist()) rank = std::max(rank, parts[part].rank);
    }
    return rank;
  };
  // Characters with the same threats share them. One for which no number is left starts from bytes.
  std::map<Threats, u32> numbers{{Threats{}, 0}};
  std::vector<Threats> listed(1);
  for (u32 id = 0; id < vocab.size(); ++id) {
    const std::string_view text = vocab.tokens[id];
    if (text.size() > 3 || !parts[id].exist() || vocab.is_special(id) || !vocab.matches_text(id) ||
        utf8::valid_length(bytes_of(text), text.size()) != text.size() ||
        first_use[id] <= formed_by(id)) {
      continue;
    }
    Threats threats{};
    // Go down each edge of the character's tree of merges. A part is exposed until `whole` forms.
    for (size_t side = 0; side < 2; ++side) {
      for (u32 whole = id; parts[whole].exist();) {
        const u32 limit = formed_by(whole);
        whole = side == 0 ? parts[whole].left : parts[whole].right;
        for (const Rival& rival : rivals[side][whole]) {
          const u64 bit = u64{rival.rank <= limit} << (rival.neighbour % 64);
          threats[(side * 4) + (rival.neighbour / 64)] |= bit;
        }
      }
    }
    // In UTF-8 a character never follows a lead byte, nor comes before a continuation.
    threats[3] = threats[6] = 0;
    const auto [entry, is_new] = numbers.try_emplace(threats, static_cast<u32>(listed.size()));
    if (entry->second >> (32 - kIdBits) != 0) continue;
    if (is_new) listed.push_back(threats);
    entries_[utf8::peek(bytes_of(text))] = (entry->second << kIdBits) | (id + 1);
  }
  threats_ = Table(std::move(listed));
}

}  // namespace piecemill
