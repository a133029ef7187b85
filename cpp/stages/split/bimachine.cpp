#include "stages/split/bimachine.hpp"

#include <algorithm>

namespace piecemill {
namespace {

using Key = StateNumbers::Key;

constexpr size_t kMostStates = 8192;
// The fixed cost of a hash lookup, in the units of `Budget`.
constexpr size_t kUnitsPerLookup = 8;

// Moore's algorithm: splits groups of states until all states in a group have the same description.
// describe(state, groups, key) appends a state's description to `key`, naming other states by their
// groups. Returns the group of each state.
template <class Describe>
std::vector<u16> group_states(size_t states, Budget& budget, const Describe& describe) {
  std::vector<u16> groups(states);
  std::vector<u16> finer(states);
  Key key;
  for (size_t count = 1;; groups.swap(finer)) {
    StateNumbers numbers(budget);
    for (size_t state = 0; state < states; ++state) {
      key.assign(1, groups[state]);
      describe(state, groups, key);
      finer[state] = numbers(key);
    }
    if (numbers.size() == count) return groups;
    count = numbers.size();
  }
}

// Returns the first state of each group. Groups are numbered in the order of their first states.
std::vector<size_t> leaders(const std::vector<u16>& groups) {
  std::vector<size_t> found;
  for (size_t state = 0; state < groups.size(); ++state) {
    if (groups[state] == found.size()) found.push_back(state);
  }
  return found;
}

char16_t pack(u16 group, Mark mark) {
  static_assert(kMostStates <= 1 << 14);
  return static_cast<char16_t>((group << 2) | static_cast<int>(mark));
}

std::vector<u16> distinct(std::vector<u16> states) {
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());
  return states;
}

}  // namespace

u16 StateNumbers::operator()(const Key& key) {
  budget_.spend(key.size() + kUnitsPerLookup);
  const auto [entry, is_new] = numbers_.try_emplace(key, static_cast<u16>(keys_.size()));
  if (is_new) keys_.push_back(&entry->first);
  if (keys_.size() > kMostStates) throw TooManyStates();
  return entry->second;
}

// The second machine's right state depends on where the first one's word ends, which depends on a
// left state that is not known when reading from the right. So the new right state holds an answer
// for each: it is the first machine's right state and, for each left state that the first could
// have before this byte, the second's right state. The new left state is both left states, and
// picks the answer that applies.
Bimachine compose(const Bimachine& first, const Bimachine& second, Budget& budget) {
  Bimachine both;
  both.symbols = first.symbols;
  StateNumbers rights(budget);
  Key key(1 + first.lefts, 0);
  rights(key);
  std::vector<u16> rest_of_word(first.lefts);
  for (size_t next = 0; next < rights.size(); ++next) {
    const Key& after = rights[next];
    // To the second machine, the end of a word is the end of the text.
    for (size_t left = 0; left < first.lefts; ++left) {
      const bool goes_on = first.forth(left, after[0]).mark == Mark::kGoesOn;
      rest_of_word[left] = goes_on ? after[1 + left] : 0;
    }
    for (size_t symbol = 0; symbol < both.symbols; ++symbol) {
      key[0] = first.back(after[0], symbol);
      for (size_t left = 0; left < first.lefts; ++left) {
        const Bimachine::Move move = first.forth(left, key[0]);
        key[1 + left] =
            move.mark == Mark::kDropped ? 0 : second.back(rest_of_word[move.left], symbol);
      }
      both.right_moves.push_back(rights(key));
    }
  }
  both.rights = rights.size();

  StateNumbers lefts(budget);
  lefts({0, 0});
  for (size_t left = 0; left < lefts.size(); ++left) {
    const Key& before = lefts[left];
    for (size_t right = 0; right < both.rights; ++right) {
      const Key& here = rights[right];
      const Bimachine::Move outer = first.forth(before[0], here[0]);
      const Bimachine::Move inner =
          outer.mark == Mark::kDropped
              ? Bimachine::Move{0, Mark::kDropped}
              : second.forth(outer.mark == Mark::kStarts ? 0 : before[1], here[1 + before[0]]);
      both.left_moves.push_back({lefts({outer.left, inner.left}), inner.mark});
    }
  }
  both.lefts = lefts.size();
  return both;
}

Bimachine minimize(const Bimachine& machine, Budget& budget) {
  const auto left_groups =
      group_states(machine.lefts, budget, [&](size_t left, const auto& groups, Key& key) {
        for (size_t right = 0; right < machine.rights; ++right) {
          const Bimachine::Move move = machine.forth(left, right);
          key += pack(groups[move.left], move.mark);
        }
      });
  const std::vector<size_t> lefts = leaders(left_groups);

  // Right states must also have the same effect on every left state.
  StateNumbers effects(budget);
  std::vector<u16> effect_of;
  for (size_t right = 0; right < machine.rights; ++right) {
    Key key;
    for (const size_t left : lefts) {
      const Bimachine::Move move = machine.forth(left, right);
      key += pack(left_groups[move.left], move.mark);
    }
    effect_of.push_back(effects(key));
  }
  const auto right_groups =
      group_states(machine.rights, budget, [&](size_t right, const auto& groups, Key& key) {
        key.push_back(effect_of[right]);
        for (size_t symbol = 0; symbol < machine.symbols; ++symbol) {
          key.push_back(groups[machine.back(right, symbol)]);
        }
      });
  const std::vector<size_t> rights = leaders(right_groups);

  Bimachine small{machine.symbols, rights.size(), lefts.size(), {}, {}};
  for (const size_t right : rights) {
    for (size_t symbol = 0; symbol < machine.symbols; ++symbol) {
      small.right_moves.push_back(right_groups[machine.back(right, symbol)]);
    }
  }
  for (const size_t left : lefts) {
    for (const size_t right : rights) {
      const Bimachine::Move move = machine.forth(left, right);
      small.left_moves.push_back({left_groups[move.left], move.mark});
    }
  }
  return small;
}

// A cut is safe if each automaton, one byte after crossing it in any state, is in the state that it
// would have reached by starting at the cut. From there on it behaves the same in the half as in
// the whole text.
std::vector<bool> safe_cuts(const Bimachine& machine, Budget& budget) {
  const size_t symbols = machine.symbols;
  // For each symbol, the right states that are possible at it.
  std::vector<std::vector<u16>> rights_at(symbols);
  for (size_t symbol = 0; symbol < symbols; ++symbol) {
    for (size_t right = 0; right < machine.rights; ++right) {
      rights_at[symbol].push_back(machine.back(right, symbol));
    }
    rights_at[symbol] = distinct(std::move(rights_at[symbol]));
  }
  std::vector<bool> safe;
  for (size_t before = 0; before < symbols; ++before) {
    const u16 as_last = machine.back(0, before);
    std::vector<u16> lefts(machine.lefts);
    for (size_t left = 0; left < machine.lefts; ++left) {
      lefts[left] = machine.forth(left, as_last).left;
    }
    lefts = distinct(std::move(lefts));
    const auto is_forgotten = [&](u16 right) {
      if (machine.back(right, before) != as_last) return false;
      budget.spend(lefts.size());
      const Bimachine::Move as_first = machine.forth(0, right);
      return std::ranges::all_of(lefts, [&](u16 left) {
        const Bimachine::Move move = machine.forth(left, right);
        return move.left == as_first.left && move.mark == as_first.mark;
      });
    };
    for (const std::vector<u16>& rights : rights_at) {
      safe.push_back(std::ranges::all_of(rights, is_forgotten));
    }
  }
  return safe;
}

}  // namespace piecemill
