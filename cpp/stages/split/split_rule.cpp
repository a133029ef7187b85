// Builds a bimachine that splits exactly as a backtracking regex engine would.
//
// At each choice, such an engine ends up with the first branch that leads to a match, and which
// branches do so depends only on the text ahead. Call a kTake node live at a character if it
// consumes that character and then reaches a match. The right state at a character is the set of
// live nodes. Given that set, every choice and look-ahead can be decided at once, so the left
// automaton follows the engine's final path without backtracking. For `a+b|a`, with the nodes A
// (the a in the loop), B, and Z (the last a):
//
//   text   a   a   b   a   a
//   live   AZ  AZ  B   Z   Z
//   path   A   A   B   Z   Z   a match starts at A if that is live, and else at Z
//   marks  1   .   .   1   1
#include "stages/split/split_rule.hpp"

namespace piecemill {
namespace {

using Key = StateNumbers::Key;
constexpr u16 kFail = RegexNode::kFail;
constexpr u16 kMatch = RegexNode::kMatch;

class Builder {
 public:
  Builder(const SplitRule& rule, const SymbolSets& alphabet, Budget& budget)
      : rule_(rule), alphabet_(alphabet), budget_(budget) {}

  Bimachine build() {
    machine_.symbols = alphabet_.size;
    number_contexts();
    add_right_states();
    add_left_states();
    return std::move(machine_);
  }

 private:
  // A right state's key is the context that its character gives the next one (see below), followed
  // by the live nodes. At a continuation byte, the key is this value followed by the live nodes of
  // the next character.
  static constexpr u16 kInsideCharacter = 0xFFFF;
  // A left state's key is a context, and then either the current match's node or one of these two.
  static constexpr u16 kBetweenMatches = kFail;
  static constexpr u16 kNotBegun = 0xFFFF;
  // Marks an outcome that `decide` has not computed yet.
  static constexpr u16 kUndecided = 0xFFFF;

  // A context is everything that the regex's look-behinds ask about the previous character: for
  // each node, whether it is a kIfAfter whose test passes. The start of the text has context 0.
  void number_contexts() {
    contexts_(Key(rule_.nodes.size(), 0));
    for (size_t symbol = 0; symbol < alphabet_.size; ++symbol) {
      Key key;
      for (const RegexNode& node : rule_.nodes) {
        key += char16_t{node.kind == RegexNode::kIfAfter && alphabet_.holds(node.test, symbol)};
      }
      context_after_.push_back(contexts_(key));
    }
  }

  // Follows the choices from a node until it reaches a live node, kMatch or kFail, and returns
  // that.
  u16 decide(u32 from, const Key& context, std::vector<u16>& outcomes) const {
    if (outcomes[from] != kUndecided) return outcomes[from];
    const RegexNode& node = rule_.nodes[from];
    const bool holds = node.kind == RegexNode::kIfAfter
                           ? context[from] != 0
                           : decide(node.test, context, outcomes) != kFail;
    return outcomes[from] = decide(holds ? node.yes : node.no, context, outcomes);
  }

  void add_outcomes(std::u16string_view live) {
    const size_t nodes = rule_.nodes.size();
    for (size_t context = 0; context < contexts_.size(); ++context) {
      budget_.spend(nodes);
      std::vector<u16>& outcomes = outcomes_.emplace_back(nodes, kUndecided);
      for (size_t node = 0; node < nodes; ++node) {
        if (rule_.nodes[node].kind <= RegexNode::kTake) outcomes[node] = kFail;
      }
      outcomes[kMatch] = kMatch;
      for (const u16 node : live) outcomes[node] = node;
      for (u32 node = 0; node < nodes; ++node) decide(node, contexts_[context], outcomes);
    }
  }

  const std::vector<u16>& outcomes_at(size_t right, size_t context) const {
    return outcomes_[(right * contexts_.size()) + context];
  }

  void add_right_states() {
    std::vector<Key> takers(alphabet_.size);
    for (size_t index = 0; index < rule_.nodes.size(); ++index) {
      const RegexNode& node = rule_.nodes[index];
      for (size_t symbol = 0; symbol < alphabet_.size && node.kind == RegexNode::kTake; ++symbol) {
        if (alphabet_.holds(node.test, symbol)) takers[symbol] += static_cast<char16_t>(index);
      }
    }
    Key key(1, 0);
    rights_(key);
    for (size_t next = 0; next < rights_.size(); ++next) {
      add_outcomes(std::u16string_view(rights_[next]).substr(1));
      for (size_t symbol = 0; symbol < alphabet_.size; ++symbol) {
        if (!rule_.on_bytes && alphabet_.holds(0, symbol)) {
          key = rights_[next];
          key[0] = kInsideCharacter;
        } else {
          budget_.spend(takers[symbol].size());
          key.assign(1, context_after_[symbol]);
          const std::vector<u16>& outcomes = outcomes_at(next, key[0]);
          for (const char16_t node : takers[symbol]) {
            if (outcomes[rule_.nodes[node].yes] != kFail) key += node;
          }
        }
        machine_.right_moves.push_back(rights_(key));
      }
    }
    machine_.rights = rights_.size();
  }

  // Computes one transition of the left automaton. It mirrors what `RegexFinder::find_all` and
  // `MatchSplitter::split` together do at one byte.
  Bimachine::Move move(u16 context, u16 place, size_t right) {
    const auto leave = [&](u16 next_context, u16 next_place, bool starts) {
      const bool delimiter = (next_place != kBetweenMatches) != rule_.invert;
      const bool dropped = delimiter && rule_.behavior == MatchSplitter::Behavior::kRemoved;
      const Mark kept = starts || place == kNotBegun ? Mark::kStarts : Mark::kGoesOn;
      return Bimachine::Move{lefts_({next_context, next_place}), dropped ? Mark::kDropped : kept};
    };
    const u16 next_context = rights_[right][0];
    if (next_context == kInsideCharacter) return leave(context, place, false);
    const std::vector<u16>& outcomes = outcomes_at(right, context);
    bool in_match = place != kNotBegun && place != kBetweenMatches;
    if (in_match && outcomes[place] > kMatch) {
      return leave(next_context, rule_.nodes[outcomes[place]].yes, false);
    }

    bool starts = false;
    const auto begin_part = [&](bool is_match) {
      starts |=
          !MatchSplitter::joins(rule_.behavior, in_match != rule_.invert, is_match != rule_.invert);
      in_match = is_match;
    };
    const u16 first = outcomes[rule_.start];
    // As in `tokenizers`, an empty match directly after another match is skipped.
    if (first > kMatch || (first == kMatch && !in_match)) begin_part(true);
    if (first > kMatch) return leave(next_context, rule_.nodes[first].yes, starts);
    if (in_match) begin_part(false);
    return leave(next_context, kBetweenMatches, starts);
  }

  void add_left_states() {
    lefts_({0, kNotBegun});
    for (size_t left = 0; left < lefts_.size(); ++left) {
      for (size_t right = 0; right < machine_.rights; ++right) {
        machine_.left_moves.push_back(move(lefts_[left][0], lefts_[left][1], right));
      }
    }
    machine_.lefts = lefts_.size();
  }

  const SplitRule& rule_;
  const SymbolSets& alphabet_;
  Budget& budget_;
  StateNumbers contexts_{budget_}, rights_{budget_}, lefts_{budget_};
  std::vector<u16> context_after_;
  // For each right state and context, what `decide` gives for each node.
  std::vector<std::vector<u16>> outcomes_;
  Bimachine machine_;
};

}  // namespace

Bimachine machine_of(const SplitRule& rule, const SymbolSets& alphabet, Budget& budget) {
  return minimize(Builder(rule, alphabet, budget).build(), budget);
}

}  // namespace piecemill
