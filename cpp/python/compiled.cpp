// Bindings to write and open compiled files, used by `piecemill.formats.compiled` and
// `piecemill.calls.compiling`.
#include <pybind11/stl/filesystem.h>

#include "base/mapped_file.hpp"
#include "compiled/file.hpp"
#include "models/bpe.hpp"
#include "models/unigram.hpp"
#include "python/decoder.hpp"
#include "python/encoder.hpp"

namespace piecemill {
namespace {

// Converts a `piecemill.rows.plan.Presets`.
Presets presets_from(const py::object& source) {
  Presets presets;
  for (const py::handle row : source.attr("rows")) {
    Presets::Row& made = presets.rows.emplace_back();
    if (py::isinstance<py::str>(row)) {
      made.fault = row.cast<std::string>();
    } else {
      made.plan = plan_from(py::reinterpret_borrow<py::object>(row));
    }
  }
  const PaddedArrays arrays(source.attr("padding"));
  presets.padding = static_cast<const Padding&>(arrays);
  presets.takes_type_ids = arrays.type_ids;
  presets.control_ids = source.attr("control_ids").cast<std::vector<u32>>();
  const auto role = [&](const char* name) {
    return source.attr("roles").attr(name).cast<std::optional<i32>>().value_or(-1);
  };
  presets.bos_id = role("bos");
  presets.eos_id = role("eos");
  presets.pad_id = role("pad");
  presets.unk_id = role("unk");
  presets.model_max_length =
      source.attr("model_max_length").cast<std::optional<i64>>().value_or(-1);
  presets.longest_text = source.attr("longest_text").cast<u32>();
  return presets;
}

py::bytes compile(std::string_view spec, const EngineTables& encoding, const PythonDecoder& decoder,
                  const py::object& presets) {
  return bytes_from(CompiledFile::make(spec, {encoding, decoder.decoder(), presets_from(presets)}));
}

CompiledFile open_file(const std::filesystem::path& path) {
  try {
    return CompiledFile(map_file(path));
  } catch (const std::system_error& error) {
    const int number = error.code().default_error_condition().value();
    py::set_error(PyExc_OSError,
                  py::make_tuple(number, error.code().message(), py::str(py::cast(path))));
    throw py::error_already_set();
  }
}

// Checks the two things for which Python relies on the spec: the kind of model, which selects the
// sampling method, and the vocabulary's size.
bool is_built_from(const Model& model, const py::object& spec_model) {
  const auto kind = py::type::handle_of(spec_model).attr("__name__").cast<std::string>();
  return py::len(spec_model.attr("vocab")) == model.vocab().size() &&
         (kind == "Unigram") == (typeid(model) == typeid(Unigram)) &&
         (kind == "BPE") == (typeid(model) == typeid(Bpe));
}

py::object open_tables(const CompiledFile& file, const py::object& spec_model) {
  const std::optional<CompiledTables>& tables = file.tables();
  if (!tables) return py::none();
  if (!is_built_from(*tables->encoding.model, spec_model))
    throw py::value_error("the file's tables are not those of its spec");
  return py::make_tuple(tables->encoding,
                        std::make_shared<PythonDecoder>(tables->decoder, file.file()));
}

}  // namespace

void bind_compiled(py::module_& module) {
  py::register_local_exception_translator(
      [](std::exception_ptr fault) {  // NOLINT(performance-unnecessary-value-param)
        try {
          if (fault) std::rethrow_exception(fault);
        } catch (const FileChanged& error) {
          py::set_error(PyExc_OSError, checked(PyUnicode_DecodeFSDefault(error.what())));
        }
      });
  module.attr("LAYOUT") = kLayout;
  module.def("compile", compile, "spec"_a, "encoding"_a, "decoder"_a, "presets"_a);
  module.def("check_tokens", check_tokens, "vocab"_a);
  py::class_<CompiledFile>(module, "CompiledFile", py::is_final(), py::buffer_protocol())
      .def(py::init(&open_file), "path"_a)
      .def("tables", open_tables, "spec_model"_a)
      .def("check_unchanged", [](const CompiledFile& file) { file.file()->check_unchanged(); })
      .def_buffer([](const CompiledFile& file) {
        return py::buffer_info(bytes_of(file.spec()), std::ssize(file.spec()));
      });
}

}  // namespace piecemill
