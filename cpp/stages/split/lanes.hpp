// Runs a finite automaton over a text, several times faster than a simple loop.
//
// In a simple loop, each step must wait for the table lookup of the step before. So the text is
// divided into lanes whose steps are interleaved, which lets the CPU overlap their lookups. Only
// the first lane knows its starting state. The others guess state 0, which is nearly always
// harmless, because a pre-tokenizer's state depends only on the last few characters. Each lane also
// runs a little way into the next. Where the two disagree, steps are redone until they agree:
//
//   lane 0  a b c d e
//   lane 1        x y z h i j
//   states  a b c d e z h i j  e does not lead to z
//   fixed   a b c d e g h i j  g leads to h, so the rest is right
//
// At worst every step is made twice.
#pragma once

#include <algorithm>

#include "base/interrupt.hpp"

namespace piecemill::lanes {

// The most lanes whose states all fit in registers on x86-64.
inline constexpr std::ptrdiff_t kLanes = 6;
// Each lane makes this many steps in a row, so that its stores are adjacent in memory.
inline constexpr std::ptrdiff_t kTurn = 2;
// The minimum number of steps that a lane runs into the next one.
inline constexpr std::ptrdiff_t kOverlap = 4;
// A text shorter than this runs in one lane. Lanes must start at least kTurn apart, so that in an
// overlap the earlier lane writes last.
inline constexpr std::ptrdiff_t kShortest = 28;
static_assert(kShortest >= (kLanes * kTurn) + kOverlap);
// A text longer than this is processed in stretches, with a check for Ctrl-C between them. It is
// not a power of two, which would make the lanes compete for the same sets of the CPU's cache.
inline constexpr std::ptrdiff_t kStretch = 15000;
// `run` may read this many items past the end, which must be valid, and write as many states.
inline constexpr size_t kOverrun = kTurn;

template <std::ptrdiff_t kWay, class Item, class State, class Step>
PIECEMILL_INLINE void run_stretch(const Item* items, State* states, std::ptrdiff_t size,
                                  State first, const Step& step) {
  const auto advance = [&](size_t state, std::ptrdiff_t at) -> size_t {
    return states[kWay * at] = step(state, items[kWay * at]);
  };
  if (size < kShortest) {
    size_t state = first;
    for (std::ptrdiff_t at = 0; at < size; ++at) state = advance(state, at);
    return;
  }
  const std::ptrdiff_t stride = (size - kOverlap) / kLanes;
  size_t current[kLanes] = {first};
  std::ptrdiff_t done = 0;
  for (; done < size - ((kLanes - 1) * stride); done += kTurn) {
    for (std::ptrdiff_t lane = 0; lane < kLanes; ++lane) {
      for (std::ptrdiff_t at = 0; at < kTurn; ++at) {
        current[lane] = advance(current[lane], (lane * stride) + done + at);
      }
    }
  }
  // Continue from where each lane stopped, until the state matches the one that the next guessed.
  for (std::ptrdiff_t handover = done; handover < ((kLanes - 1) * stride) + done;
       handover += stride) {
    size_t state = states[kWay * (handover - 1)];
    for (std::ptrdiff_t at = handover; at < handover + stride; ++at) {
      const size_t guessed = states[kWay * at];
      state = advance(state, at);
      if (state == guessed) break;
    }
  }
}

// Writes the state after each item, starting from state 0. With a `kWay` of -1 it runs from right
// to left, and both pointers must point to the last element.
template <std::ptrdiff_t kWay, class Item, class State, class Step>
void run(const Item* items, State* states, std::ptrdiff_t size, Step step) {
  for (State state = 0;; size -= kStretch) {
    run_stretch<kWay>(items, states, std::min(size, kStretch), state, step);
    if (size <= kStretch) return;
    items += kWay * kStretch;
    states += kWay * kStretch;
    state = states[-kWay];
    checkpoint();
  }
}

}  // namespace piecemill::lanes
