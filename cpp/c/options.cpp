#include "c/options.hpp"

namespace piecemill {
namespace {

constexpr size_t kMostIds = std::numeric_limits<i32>::max();
// A larger `size` can only come from uninitialized memory.
constexpr size_t kLargestOptions = 4096;

// Each of the header's enumerated options has three values.
size_t choice(i32 value, const char* name) {
  if (value < 0 || value > 2) throw std::invalid_argument(std::string(name) + " is not 0, 1 or 2");
  return static_cast<size_t>(value);
}

bool is_left(i32 side, const char* name, bool by_default) {
  return choice(side, name) == PIECEMILL_AS_MODEL ? by_default : side == PIECEMILL_LEFT;
}

}  // namespace

piecemill_options read_options(const piecemill_options* given) {
  piecemill_options options{};
  if (given == nullptr) return options;
  expect(given->size >= sizeof given->size && given->size <= kLargestOptions,
         "the options' size is not set; start from PIECEMILL_OPTIONS");
  const size_t known = std::min(given->size, sizeof options);
  std::memcpy(&options, given, known);
  const auto* const bytes = reinterpret_cast<const u8*>(given);
  expect(std::all_of(bytes + known, bytes + given->size, [](u8 byte) { return byte == 0; }),
         "an option is set that this release of the library lacks");
  expect(options.error != nullptr || options.error_size == 0, "error is null");
  return options;
}

std::span<char> error_buffer(const piecemill_options* given) noexcept {
  constexpr size_t kLeast = offsetof(piecemill_options, error_size) + sizeof given->error_size;
  const bool has_fields =
      given != nullptr && given->size >= kLeast && given->size <= kLargestOptions;
  if (!has_fields || given->error == nullptr) return {};
  return {given->error, given->error_size};
}

const Plan& CallOptions::plan(bool paired) {
  const Presets::Row& row = presets_.row(paired, options_.no_special_tokens == 0,
                                         choice(options_.bos, "bos"), choice(options_.eos, "eos"));
  if (!row.fault.empty()) throw std::invalid_argument(row.fault);
  if (!given_) return row.plan;
  plan_ = row.plan;
  plan_.keep_end = is_left(options_.truncation_side, "truncation_side", plan_.keep_end);
  plan_.truncation = static_cast<Plan::Truncation>(choice(options_.truncation, "truncation"));
  if (options_.max_length > 0) {
    expect(options_.max_length >= plan_.fixed_slots,
           "max_length is less than the number of special tokens that the model adds");
    expect(paired || options_.truncation != PIECEMILL_ONLY_SECOND,
           "PIECEMILL_ONLY_SECOND needs a pair");
    plan_.budget = std::min(options_.max_length, kMostIds) - plan_.fixed_slots;
  }
  expect(options_.threads >= 0, "threads is negative");
  if (options_.threads > 0) plan_.threads = static_cast<u32>(options_.threads);

  AllowedSpecials& allowed = plan_.parsing.allowed;
  allowed.all = options_.parse_special != 0;
  expect(options_.special_ids != nullptr || options_.special_count == 0, "special_ids is null");
  for (const i32 id : std::span(options_.special_ids, options_.special_count)) {
    if (!std::ranges::binary_search(presets_.control_ids, static_cast<u32>(id))) {
      throw std::invalid_argument("special_ids has " + std::to_string(id) +
                                  ", which is not a special token of this model");
    }
    allowed.sorted.push_back(static_cast<u32>(id));
  }
  std::ranges::sort(allowed.sorted);
  return plan_;
}

Padding CallOptions::padding() const {
  expect(std::max(options_.pad_to, options_.pad_to_multiple_of) <= kMostIds,
         "pad_to or pad_to_multiple_of exceeds the limit of 2,147,483,647");
  return {.pad_id = options_.has_pad_id != 0 ? options_.pad_id : presets_.padding.pad_id,
          .on_left = is_left(options_.padding_side, "padding_side", presets_.padding.on_left),
          .width = options_.pad_to,
          .multiple = std::max<size_t>(options_.pad_to_multiple_of, 1)};
}

}  // namespace piecemill
