// The binding of formats/line_scan.hpp, which reads corpora in plain text or JSON Lines.
#include "formats/line_scan.hpp"
#include "python/columns.hpp"

namespace piecemill {
namespace {

// Returns the documents and the number of lines, or None if Python must read this block.
py::object scan(const py::bytes& block, const std::optional<std::string>& field) {
  const std::string_view view = block;
  const auto column = std::make_shared<Column>();
  std::optional<ScannedLines> scanned;
  {
    const WithoutGil released;
    scanned = scan_lines(view, field);
  }
  if (!scanned) return py::none();
  column->name = "texts";
  column->rows.reserve(scanned->ends.size());
  size_t start = 0;
  for (const size_t end : scanned->ends) {
    column->rows.push_back(make_source(scanned->text.data() + start, end - start, Source::kUtf8));
    start = end;
  }
  column->owners.push_back(std::make_shared<Buffer<u8>>(std::move(scanned->text)));
  return py::make_tuple(column, scanned->lines);
}

}  // namespace

void bind_lines(py::module_& module) { module.def("scan_lines", scan); }

}  // namespace piecemill
