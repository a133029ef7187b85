#include "stages/automaton_splitter.hpp"

#include "stages/lanes.hpp"

namespace piecemill {
namespace {

// `classify_leads` leaves continuation bytes as they are, so they have columns of their own.
constexpr size_t kFirstContinuation = 0x80;
constexpr size_t kColumns = 0xC0;
constexpr size_t kMostLeftStates = 256;
// A right state is kept as where its row starts, in units of this many entries. A step then needs
// no multiplication but the one that is free in an address.
constexpr size_t kRowUnit = 4;
constexpr size_t kMostRowUnits = 65536;

}  // namespace

std::optional<std::pair<std::shared_ptr<Splitter>, size_t>> AutomatonSplitter::build(
    std::span<const SplitRule> rules, const SymbolSets& alphabet, const Symbols& symbols) {
  std::optional<std::pair<std::shared_ptr<Splitter>, size_t>> built;
  Budget budget;
  Bimachine chain;
  std::vector<Safety> safety(alphabet.size * alphabet.size, kUnsafe);
  try {
    for (size_t count = 1; const SplitRule& rule : rules) {
      Bimachine machine = machine_of(rule, alphabet, budget);
      chain = count == 1 ? std::move(machine) : minimize(compose(chain, machine, budget), budget);
      // What is safe for the first rules stays so, as later ones never look beyond a word. A rule
      // on bytes also sees the continuations that lie between two characters' symbols.
      const std::vector<bool> safe = safe_cuts(chain, budget);
      for (size_t pair = 0; pair < safe.size(); ++pair) {
        if (safe[pair])
          safety[pair] = std::max(safety[pair], rule.on_bytes ? kSafeAfterAscii : kSafe);
      }
      built.emplace(std::make_shared<AutomatonSplitter>(chain, symbols, safety), count++);
    }
  } catch (const TooManyStates&) {
    return built;
  }
  return built;
}

AutomatonSplitter::AutomatonSplitter(const Bimachine& machine, const Symbols& symbols,
                                     std::vector<Safety> safety)
    : classes_(symbols.of_characters), symbols_(machine.symbols), safety_(std::move(safety)) {
  std::vector<Bimachine::Move> states{{0, Mark::kStarts}};
  std::vector<std::array<std::optional<u8>, 3>> numbers(machine.lefts);
  numbers[0][static_cast<size_t>(Mark::kStarts)] = 0;
  const auto number_of = [&](Bimachine::Move move) {
    std::optional<u8>& number = numbers[move.left][static_cast<size_t>(move.mark)];
    if (!number) {
      if (states.size() == kMostLeftStates) throw TooManyStates();
      number = static_cast<u8>(states.size());
      states.push_back(move);
    }
    return *number;
  };
  for (const Bimachine::Move move : machine.left_moves) {
    if (move.mark == Mark::kStarts) marks_.starting.add(number_of(move));
    if (move.mark == Mark::kDropped) marks_.dropping.add(number_of(move));
    marks_.drops |= move.mark == Mark::kDropped;
    number_of(move);
  }

  const size_t row_units = (std::max(kColumns, states.size()) + kRowUnit - 1) / kRowUnit;
  if (machine.rights * row_units > kMostRowUnits) throw TooManyStates();
  const size_t width = row_units * kRowUnit;
  right_table_.resize(machine.rights * width);
  left_table_.resize(machine.rights * width);
  for (size_t right = 0; right < machine.rights; ++right) {
    const auto set_column = [&](size_t column, size_t symbol) {
      right_table_[(right * width) + column] =
          static_cast<u16>(machine.back(right, symbol) * row_units);
    };
    for (size_t symbol = 0; symbol < symbols_; ++symbol) set_column(symbol, symbol);
    for (size_t column = kFirstContinuation; column < kColumns; ++column) {
      set_column(column, symbols.of_continuations[column - kFirstContinuation]);
    }
    for (size_t state = 0; state < states.size(); ++state) {
      left_table_[(right * width) + state] = number_of(machine.forth(states[state].left, right));
    }
  }
}

void AutomatonSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const {
  const Kernels& simd = kernels();
  constexpr size_t kMargin = lanes::kOverrun;
  // The symbols, and then in their place the left states.
  u8* const bytes = scratch.bytes.resize(kMargin + piece.size) + kMargin;
  u16* const rights = scratch.states.resize(kMargin + piece.size) + kMargin;
  std::fill_n(bytes - kMargin, kMargin, 0);
  std::fill_n(rights + piece.size, kMargin, 0);
  simd.classify_leads(piece.data, piece.size, classes_.data(), bytes);
  const auto back = [table = right_table_.data()](size_t right, size_t symbol) {
    return table[(right * kRowUnit) + symbol];
  };
  const auto forth = [table = left_table_.data()](size_t left, size_t right) {
    return table[(right * kRowUnit) + left];
  };
  lanes::run<-1>(bytes + piece.size - 1, rights + piece.size - 1, piece.size, back);
  lanes::run<1>(rights, bytes, piece.size, forth);
  out.extend(piece.size, [&](u32* starts, u32* ends) {
    return simd.cut_marked(bytes, piece.size, marks_, base, starts, ends);
  });
}

bool AutomatonSplitter::can_cut(Seam& seam) const {
  const Safety needed = seam[1] < 0x80 ? kSafeAfterAscii : kSafe;
  return safety_[(classes_[seam[1]] * symbols_) + classes_[seam[2]]] >= needed;
}

}  // namespace piecemill
