#include "python/encoder.hpp"

#include <set>

#include "engine/whole_words.hpp"
#include "python/arrays.hpp"

namespace piecemill {
namespace {

// Below this much input (in code units) or output (in array cells), the call keeps the GIL, because
// releasing and reacquiring it would cost more than other threads gain.
constexpr size_t kUnitsWithGil = 8192;
constexpr size_t kCellsWithGil = size_t{1} << 18;

Limit padded_limit;

void set_malformed() { PyErr_SetString(PyExc_UnicodeError, "a text has a lone surrogate"); }

[[noreturn]] void raise_malformed() {
  set_malformed();
  throw py::error_already_set();
}

template <size_t kSize>
struct Name {
  // NOLINTNEXTLINE(*-explicit-*)
  constexpr Name(const char (&text)[kSize]) { std::copy_n(text, kSize, characters); }
  char characters[kSize] = {};
};

// Returns a name as a Python string that is created only once. It uses no lock, not even a static
// initializer's: a thread that waited for it would block Python's garbage collector, which could in
// turn block the thread that holds the lock.
template <Name kName>
py::handle interned() {
  static std::atomic<PyObject*> name{nullptr};
  if (name.load(std::memory_order_acquire) == nullptr)
    name = checked(PyUnicode_InternFromString(kName.characters)).release().ptr();
  return name.load(std::memory_order_acquire);
}

template <class T, Name kName>
T field(py::handle source) {
  return source.attr(interned<kName>()).template cast<T>();
}

// Converts a set of ids, or None, which allows all special tokens.
AllowedSpecials allowed_from(const py::handle& ids) {
  AllowedSpecials allowed{.all = ids.is_none(), .sorted = {}};
  if (allowed.all) return allowed;
  for (const py::handle id : ids) allowed.sorted.push_back(id.cast<u32>());
  std::ranges::sort(allowed.sorted);
  return allowed;
}

PIECEMILL_INLINE auto try_short(Batch& batch, py::handle text, py::handle pair) {
  try {
    return pair.is_none() ? batch.run_short(source_of(text.ptr())) : std::nullopt;
  } catch (const MalformedText&) {
    raise_malformed();
  }
}

template <class Int>
py::dict pad_rows(const Batch& batch, size_t rows, size_t width, const PaddedArrays& padding) {
  py::dict arrays;
  const auto add = [&](py::handle name, auto... sizes) {
    const auto [array, data] = new_array<Int>(rows, width, sizes...);
    arrays[name] = array;
    return data;
  };
  Int* const ids = add(interned<"input_ids">());
  Int* const mask = add(interned<"attention_mask">());
  Int* const type_ids = padding.type_ids ? add(interned<"token_type_ids">()) : nullptr;
  Int* const offsets = padding.offsets ? add(interned<"offset_mapping">(), 2) : nullptr;
  {
    const WithoutGil unlocked(rows * width > kCellsWithGil);
    batch.write_padded<Int>(padding, {ids, type_ids, offsets, nullptr}, mask);
  }
  return arrays;
}

}  // namespace

Plan plan_from(const py::object& source) {
  Plan plan;
  for (const py::handle slot : source.attr("slots")) {
    plan.slots.push_back({slot.attr("id").cast<i32>(), slot.attr("type_id").cast<i32>()});
    plan.fixed_slots += size_t{plan.slots.back().id >= 0};
  }
  plan.parsing.pass_over = source.attr("pass_over_specials").cast<bool>();
  plan.parsing.allowed = allowed_from(source.attr("specials"));
  plan.parsing.allowed.all |= plan.parsing.pass_over;
  for (const py::handle span : source.attr("special_spans")) {
    plan.parsing.stretches.push_back({span.attr("start").cast<u32>(), span.attr("end").cast<u32>(),
                                      allowed_from(span.attr("ids"))});
  }
  plan.trim_offsets = source.attr("trim_offsets").cast<bool>();
  plan.budget = source.attr("budget").cast<std::optional<size_t>>().value_or(Plan::kNoBudget);
  const auto truncation = source.attr("truncation").cast<std::string>();
  if (truncation == "only_first") plan.truncation = Plan::Truncation::kOnlyFirst;
  if (truncation == "only_second") plan.truncation = Plan::Truncation::kOnlySecond;
  plan.keep_end = source.attr("side").cast<std::string>() == "left";
  plan.all_opening = source.attr("all_opening").cast<bool>();
  plan.opening_id = source.attr("opening_id").cast<std::optional<u32>>().value_or(kNoId);
  plan.closing_id = source.attr("closing_id").cast<std::optional<u32>>().value_or(kNoId);
  return plan;
}

PythonEngine::PythonEngine(EngineTables tables, py::object spec_model, u32 threads,
                           py::type aligned_type, py::type rows_type)
    : Engine(std::move(tables), threads),
      aligned(std::move(aligned_type), {"ids", "offsets", "words", "first_length"}),
      rows(std::move(rows_type), {"ids", "bounds", "first_lengths", "offsets", "words"}),
      spec_model_(std::move(spec_model)) {}

PaddedArrays::PaddedArrays(py::handle source)
    : Padding{.pad_id = field<i32, "pad_id">(source),
              .pad_type_id = field<i32, "pad_type_id">(source),
              .on_left = field<std::string, "side">(source) == "left",
              .width = field<size_t, "width">(source),
              .multiple = std::max<size_t>(field<size_t, "multiple">(source), 1)},
      narrow(field<int, "item_size">(source) == 4),
      type_ids(field<bool, "type_ids">(source)),
      offsets(field<bool, "offsets">(source)) {}

Encoder::Encoder(std::shared_ptr<PythonEngine> engine, const py::object& plan)
    : engine_(std::move(engine)), plan_(plan_from(plan)) {
  bare_plan_.slots = {{Plan::kFirst, 0}};
  bare_plan_.parsing = plan_.parsing;
}

void Encoder::run(Batch& batch, const Batch::Texts& texts) const {
  const WithoutGil unlocked(batch.estimate(texts, kUnitsWithGil) > kUnitsWithGil);
  batch.run(texts);
  engine_->check_file();  // The compiled file may have been overwritten during a long call.
}

void Encoder::run_one(Batch& batch, py::handle text, py::handle pair) const {
  const bool paired = !pair.is_none();
  const Source sources[] = {source_of(text.ptr()), paired ? source_of(pair.ptr()) : Source()};
  try {
    run(batch, {{sources, 1}, {sources + 1, size_t{paired}}, 1});
  } catch (const MalformedRow&) {
    raise_malformed();
  }
}

size_t Encoder::run_many(Batch& batch, py::handle texts, py::handle pairs) const {
  const auto first = Column::of(texts);
  const auto second = pairs.is_none() ? nullptr : Column::of(pairs);
  const size_t rows = (second ? second : first)->rows.size();
  if (first->rows.size() != rows && first->rows.size() != 1)
    throw py::value_error("the texts and their pairs differ in number");
  try {
    run(batch, {first->rows, second ? second->rows : std::span<const Source>(), rows});
  } catch (const MalformedRow& fault) {
    const std::string& name = (fault.second ? second : first)->name;
    if (name.empty()) raise_malformed();
    throw py::value_error("row " + std::to_string(fault.row) + " of " + name +
                          " has a lone surrogate or is not UTF-8");
  }
  return rows;
}

py::object Encoder::encode(py::handle text, py::handle pair) const {
  Batch batch(*engine_, plan_, false);
  if (const auto row = try_short(batch, text, pair)) return list_of(*row);
  run_one(batch, text, pair);
  auto* const ids = reinterpret_cast<i32*>(batch.spare().resize(batch.length(0)));
  return list_of({ids, batch.write<i32>(0, {ids, nullptr, nullptr, nullptr})});
}

py::object Encoder::encode_array(py::handle text, py::handle pair) const {
  Batch batch(*engine_, plan_, false);
  const auto row = try_short(batch, text, pair);
  if (!row) run_one(batch, text, pair);
  auto [array, ids] = new_array<i32>(row ? row->size() : batch.length(0));
  if (row) {
    std::ranges::copy(*row, ids);
  } else {
    batch.write<i32>(0, {ids, nullptr, nullptr, nullptr});
  }
  return std::move(array);
}

py::object Encoder::count(py::handle text) const {
  Batch batch(*engine_, bare_plan_, false);
  if (const auto row = try_short(batch, text, py::none())) return py::int_(row->size());
  run_one(batch, text, py::none());
  return py::int_(batch.length(0));
}

py::object Encoder::encode_aligned(py::handle text, py::handle pair) const {
  Batch batch(*engine_, plan_, true);
  run_one(batch, text, pair);
  const auto ids = new_array<i32>(batch.length(0));
  const auto offsets = new_array<i32>(batch.length(0), 2);
  const auto words = new_array<i32>(batch.length(0));
  batch.write<i32>(0, {ids.second, nullptr, offsets.second, words.second});
  return engine_->aligned({ids.first, offsets.first, words.first, py::int_(batch.first_length(0))});
}

py::object Encoder::encode_rows(py::handle texts, py::handle pairs, bool aligned) const {
  Batch batch(*engine_, plan_, aligned);
  const size_t rows = run_many(batch, texts, pairs);
  const auto bounds = new_array<i64>(rows + 1);
  const auto first_lengths = new_array<i32>(rows);
  const size_t total = batch.total_length();
  const std::pair<py::object, i32*> unwanted{py::none(), nullptr};
  const auto ids = new_array<i32>(total);
  const auto offsets = aligned ? new_array<i32>(total, 2) : unwanted;
  const auto words = aligned ? new_array<i32>(total) : unwanted;
  {
    const WithoutGil unlocked(total > kCellsWithGil);
    batch.write_ragged(bounds.second, first_lengths.second,
                       {ids.second, nullptr, offsets.second, words.second});
  }
  return engine_->rows({ids.first, bounds.first, first_lengths.first, offsets.first, words.first});
}

py::dict Encoder::encode_padded(py::handle texts, py::handle pairs,
                                const PaddedArrays& padding) const {
  Batch batch(*engine_, plan_, padding.offsets);
  const size_t rows = run_many(batch, texts, pairs);
  const size_t width = batch.padded_width(padding);
  padded_limit.check(rows * width);
  return padding.narrow ? pad_rows<i32>(batch, rows, width, padding)
                        : pad_rows<i64>(batch, rows, width, padding);
}

py::object Encoder::count_rows(py::handle texts) const {
  Batch batch(*engine_, bare_plan_, false);
  const size_t rows = run_many(batch, texts, py::none());
  auto [array, counts] = new_array<i64>(rows);
  for (size_t row = 0; row < rows; ++row) counts[row] = static_cast<i64>(batch.length(row));
  return std::move(array);
}

py::dict Encoder::matched_texts(py::handle text) const {
  const Source source = source_of(text.ptr());
  const Engine::CallerLease workspace(*engine_);
  MatchedTexts found;
  Part whole{source, 0, source.size, 0, 0, 0, true};
  TextEncoder(*engine_, plan_.parsing, *workspace.get(), true, &found).encode(whole);
  py::dict by_index;
  for (const auto& [index, matched_text] : found) by_index[py::int_(index)] = matched_text;
  return by_index;
}

py::list Encoder::words(py::handle text) const {
  const Source source = source_of(text.ptr());
  const Engine::CallerLease workspace(*engine_);
  py::list listed;
  const auto on_word = [&](Word word) {
    std::string spelled;
    engine_->model().vocab().spelling.respell(word, spelled);
    listed.append(spelled);
  };
  WholeWords lister(engine_->model(), [&](u32 id) { listed.append(id); }, on_word);
  engine_->pipeline().walk({source, 0, source.size, nullptr}, plan_.parsing, lister,
                           workspace->scratch.pipeline);
  return listed;
}

std::vector<size_t> Encoder::cut_points(py::handle text) const {
  const Source source = source_of(text.ptr());
  std::set<size_t> found;
  for (size_t from = 0; from < source.size; ++from) {
    found.insert(engine_->pipeline().next_cut(source, from));
  }
  found.erase(source.size);
  return {found.begin(), found.end()};
}

py::tuple Encoder::encode_cut(py::handle text, std::vector<size_t> cuts, bool as_threads) const {
  const Source source = source_of(text.ptr());
  cuts.push_back(source.size);
  if (!std::ranges::is_sorted(cuts)) throw py::value_error("the cuts are not in order");
  const Engine::CallerLease workspace(*engine_);
  // Mimic the real rule: threads share a text only if it needs no offsets, and if the model carries
  // no running score from word to word.
  const bool apart = as_threads && !engine_->model().carries();
  std::optional<TextEncoder> encoder;
  size_t begin = 0;
  for (const size_t end : cuts) {
    if (apart || !encoder) encoder.emplace(*engine_, plan_.parsing, *workspace.get(), !as_threads);
    encoder->encode_chunk(source, std::exchange(begin, end), end);
  }
  return py::make_tuple(bytes_from(workspace->scratch.ids), bytes_from(workspace->scratch.marks));
}

py::list Encoder::encode_to_stops(py::handle text) const {
  const Source source = source_of(text.ptr());
  py::list results;
  for (size_t from = 0; from < source.size; ++from) {
    const size_t stop = engine_->pipeline().next_stop(source, from);
    if (stop == source.size) break;
    const Engine::CallerLease workspace(*engine_);
    TextEncoder(*engine_, plan_.parsing, *workspace.get(), true)
        .encode_chunk(source, 0, stop, true);
    results.append(
        py::make_tuple(bytes_from(workspace->scratch.ids), bytes_from(workspace->scratch.marks)));
  }
  return results;
}

void bind_encoder(py::module_& module) {
  padded_limit = Limit("PADDED_CELLS", "the padded size");
  py::register_local_exception_translator(
      [](std::exception_ptr fault) {  // NOLINT(performance-unnecessary-value-param)
        try {
          if (fault) std::rethrow_exception(fault);
        } catch (const MalformedText&) {
          set_malformed();
        }
      });
  module.attr("FIRST") = Plan::kFirst;
  module.attr("SECOND") = Plan::kSecond;
  py::class_<EngineTables>(module, "EngineTables", py::is_final())
      .def(py::init<Pipeline, std::shared_ptr<Model>, std::vector<u8>, CharTable>(), "pipeline"_a,
           "model"_a, "trims"_a, "whitespace"_a);
  py::class_<PythonEngine, std::shared_ptr<PythonEngine>>(module, "Engine", py::is_final())
      .def(py::init<EngineTables, py::object, u32, py::type, py::type>(), "tables"_a,
           "spec_model"_a, "threads"_a, "aligned_type"_a, "rows_type"_a);
  py::class_<Encoder, std::shared_ptr<Encoder>>(module, "Encoder", py::is_final())
      .def(py::init<std::shared_ptr<PythonEngine>, const py::object&>(), "engine"_a, "plan"_a)
      .def("encode", &Encoder::encode)
      .def("encode_array", &Encoder::encode_array)
      .def("encode_aligned", &Encoder::encode_aligned)
      .def("encode_rows", &Encoder::encode_rows)
      .def("encode_padded",
           [](const Encoder& encoder, py::handle texts, py::handle pairs, py::handle padding) {
             return encoder.encode_padded(texts, pairs, PaddedArrays(padding));
           })
      .def("count", &Encoder::count)
      .def("count_rows", &Encoder::count_rows)
      .def("matched_texts", &Encoder::matched_texts)
      .def("words", &Encoder::words)
      .def("sample_paths", &Encoder::sample_paths)
      .def("drop_merges", &Encoder::drop_merges)
      .def("nbest", &Encoder::nbest)
      .def("cut_points", &Encoder::cut_points)
      .def("encode_cut", &Encoder::encode_cut)
      .def("encode_to_stops", &Encoder::encode_to_stops);
}

}  // namespace piecemill
