// Implements RegexFinder. This is the only file that calls PCRE2.
#include <pcre2.h>

#include <optional>
#include <string>

#include "base/interrupt.hpp"
#include "stages/finders.hpp"

namespace piecemill {
namespace {

// Limits backtracking: a search may take kStepsPerSearch, plus kStepsPerByte for each byte of text.
constexpr u64 kStepsPerSearch = 10'000'000;
constexpr u64 kStepsPerByte = 64;
// A thread keeps a small backtracking stack. A larger one lasts only for the text that needs it.
constexpr size_t kKeptStackBytes = size_t{256} << 10;
constexpr size_t kMostStackBytes = size_t{512} << 20;
constexpr size_t kMatchesPerCheckpoint = 4096;

std::string describe(int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

struct Searcher {
  explicit Searcher(size_t bytes)
      : stack_bytes(bytes),
        stack(pcre2_jit_stack_create(32768, bytes, nullptr), pcre2_jit_stack_free) {
    if (!match || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_heap_limit(context.get(), static_cast<u32>(bytes / 1024));
  }

  size_t stack_bytes;
  std::shared_ptr<pcre2_jit_stack> stack;
  std::shared_ptr<pcre2_match_data> match{pcre2_match_data_create(1, nullptr),
                                          pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context{pcre2_match_context_create(nullptr),
                                               pcre2_match_context_free};
};

// The build checks this too, but a shared library can be replaced afterwards.
void check_unicode_version() {
  char version[32] = {};
  pcre2_config(PCRE2_CONFIG_UNICODE_VERSION, version);
  if (std::string_view(version) == PIECEMILL_PCRE2_UNICODE) return;
  throw std::invalid_argument(std::string("regexes need PCRE2 with Unicode ") +
                              PIECEMILL_PCRE2_UNICODE + ", but the loaded PCRE2 has Unicode " +
                              version);
}

}  // namespace

void RegexFinder::compile() {
  check_unicode_version();
  int error = 0;
  PCRE2_SIZE position = 0;
  // \C is forbidden because it could end a match inside a character.
  pcre2_code* code =
      pcre2_compile(bytes_of(pattern_), pattern_.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &position, nullptr);
  if (code == nullptr) throw std::invalid_argument("a regex is not supported: " + describe(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  compiled_to_machine_code_ = pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0;
}

void RegexFinder::find_all(Text text, StageScratch& scratch) const {
  if (!scratch.regex) scratch.regex = std::make_shared<Searcher>(kKeptStackBytes);
  const Searcher* searcher = static_cast<Searcher*>(scratch.regex.get());
  std::optional<Searcher> larger;
  const auto steps =
      static_cast<u32>(std::min<u64>(kStepsPerSearch + (kStepsPerByte * text.size), ~0U));
  pcre2_set_match_limit(searcher->context.get(), steps);
  const auto search = compiled_to_machine_code_ ? pcre2_jit_match : pcre2_match;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(searcher->match.get());
  scratch.matches.clear();
  for (size_t at = 0, turn = 1; at <= text.size; ++turn) {
    if (turn % kMatchesPerCheckpoint == 0) checkpoint();
    const int result = search(static_cast<const pcre2_code*>(code_.get()), text.data, text.size, at,
                              PCRE2_NO_UTF_CHECK, searcher->match.get(), searcher->context.get());
    const bool too_deep = result == PCRE2_ERROR_JIT_STACKLIMIT || result == PCRE2_ERROR_HEAPLIMIT;
    if (too_deep && searcher->stack_bytes < kMostStackBytes) {
      const size_t bytes = std::min(searcher->stack_bytes * 8, kMostStackBytes);
      searcher = &larger.emplace(bytes);
      pcre2_set_match_limit(searcher->context.get(), steps);
      found = pcre2_get_ovector_pointer(searcher->match.get());
      continue;
    }
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result < 0) {
      throw std::length_error("a regex of this tokenizer ran out of its budget of " +
                              std::to_string(steps) + " steps and 512 MB on a text of " +
                              std::to_string(text.size) + " bytes: " + describe(result));
    }
    if (found[0] < at || found[1] < found[0])
      throw std::invalid_argument(
          "a regex match ends before it starts, or overlaps the previous one");
    // As in `tokenizers`, an empty match directly after another match is skipped.
    if (found[0] == found[1] && !scratch.matches.empty() &&
        scratch.matches.back().end == found[1]) {
      at += at < text.size ? utf8::length_from_lead(text.data[at]) : 1;
      continue;
    }
    scratch.matches.push({static_cast<u32>(found[0]), static_cast<u32>(found[1])});
    at = found[1];
  }
}

}  // namespace piecemill
