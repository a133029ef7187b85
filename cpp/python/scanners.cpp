// Bindings of the fast vocabulary readers in formats/. They leave invalid or rare input to Python.
#include "formats/binary_scan.hpp"
#include "formats/json_scan.hpp"
#include "python/bindings.hpp"

namespace piecemill {
namespace {

template <class Scan>
auto scan_buffer(const py::buffer& json, const Scan& scan) {
  const py::buffer_info info = json.request();
  return scan(std::string_view(static_cast<const char*>(info.ptr), static_cast<size_t>(info.size)));
}

// Returns a dict with the strings' bytes and bounds, and with any further named results.
py::dict columns_of(const Strings& strings, auto... more) {
  return py::dict("blob"_a = bytes_from(strings.all()), "bounds"_a = bytes_from(strings.bounds()),
                  std::move(more)...);
}

}  // namespace

void bind_scanners(py::module_& module) {
  module.def("scan_scored", [](const py::buffer& json) -> py::object {
    const auto vocab = scan_buffer(json, scan_scored);
    if (!vocab) return py::none();
    return columns_of(vocab->tokens, "scores"_a = bytes_from(vocab->scores),
                      "score_text"_a = bytes_from(vocab->score_text));
  });
  module.def("scan_vocab", [](const py::buffer& json, size_t most_ids) -> py::object {
    const auto vocab =
        scan_buffer(json, [&](std::string_view text) { return scan_vocab(text, most_ids); });
    if (!vocab) return py::none();
    return columns_of(vocab->tokens, "kinds"_a = bytes_from(vocab->kinds));
  });
  module.def(
      "scan_merges",
      [](const py::buffer& json, const py::object& vocab, std::string_view prefix) -> py::object {
        const auto rows = scan_buffer(json, [&](std::string_view text) {
          return scan_merges(text, tokens_of(vocab), prefix);
        });
        if (!rows) return py::none();
        return bytes_from(*rows);
      });
  module.def("scan_pieces", [](const py::buffer& data) {
    const ScannedRun run = scan_buffer(data, scan_pieces);
    return columns_of(run.strings, "scores"_a = bytes_from(run.scores),
                      "types"_a = bytes_from(run.types), "size"_a = run.size);
  });
  module.def("scan_strings", [](const py::buffer& data, size_t count, size_t longest) {
    const ScannedRun run = scan_buffer(
        data, [&](std::string_view text) { return scan_strings(text, count, longest); });
    return columns_of(run.strings, "size"_a = run.size);
  });
  module.def("first_repeat", [](const py::object& vocab) -> py::object {
    const u32 id = first_repeat(tokens_of(vocab));
    if (id == kNoId) return py::none();
    return py::int_(id);
  });
}

}  // namespace piecemill
