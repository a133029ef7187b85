// Bindings of the fast vocabulary readers and writers in formats/. They leave invalid or rare input
// to Python.
#include <unordered_set>

#include "formats/binary_scan.hpp"
#include "formats/json_scan.hpp"
#include "formats/json_write.hpp"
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

// Returns the last id of each text that is a token.
py::dict find_tokens(const py::object& vocab, const std::vector<std::string_view>& texts) {
  // Few tokens have both the size and the first byte of a wanted text, so few have to be hashed.
  const auto outline = [](std::string_view text) {
    return (text.size() % 256 * 256) + static_cast<u8>(text[0]);
  };
  std::vector<bool> outlines(size_t{1} << 16);
  for (const std::string_view text : texts) {
    if (!text.empty()) outlines[outline(text)] = true;
  }
  const std::unordered_set<std::string_view> wanted(texts.begin(), texts.end());
  const Bytes blob(vocab.attr("blob"));
  const std::vector<u32> bounds = items_of<u32>(vocab.attr("bounds"));
  py::dict found;
  for (size_t id = 0; id + 1 < bounds.size(); ++id) {
    const std::string_view token = blob.view().substr(bounds[id], bounds[id + 1] - bounds[id]);
    if (!token.empty() && outlines[outline(token)] && wanted.contains(token))
      found[bytes_from(token)] = id;
  }
  return found;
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
  module.def("write_scored",
             [](const py::object& vocab, std::string_view score_text) -> py::object {
               const Bytes kinds(vocab.attr("kinds"));
               const auto json = write_scored(tokens_of(vocab), kinds.view(), score_text);
               if (!json) return py::none();
               return bytes_from(*json);
             });
  module.def("find_tokens", find_tokens);
  module.def("first_repeat", [](const py::object& vocab) -> py::object {
    const u32 id = first_repeat(tokens_of(vocab));
    if (id == kNoId) return py::none();
    return py::int_(id);
  });
}

}  // namespace piecemill
