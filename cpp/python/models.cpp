// Constructors for the models, and for the splitters that depend on a model's tokens.
#include "engine/model_cuts.hpp"
#include "models/bpe.hpp"
#include "models/unigram.hpp"
#include "models/wordpiece.hpp"
#include "python/bindings.hpp"

namespace piecemill {
namespace {

template <class T>
using Shared = std::shared_ptr<T>;

// What a model needs to know about the pipeline in front of it. With `raw_bytes` it is given bytes
// instead of ByteLevel's characters. If `space_marker` is not 0, it is given spaces instead of that
// character.
struct Setting {
  std::vector<u32> special_ids;
  bool raw_bytes;
  u32 space_marker;
};

// In these functions, `model` is the matching struct from `piecemill.spec.models`.
Vocab vocab_of(const py::object& model, const Setting& setting) {
  const Bytes kinds(model.attr("vocab").attr("kinds"));
  return {tokens_of(model.attr("vocab")),
          kinds.view(),
          setting.special_ids,
          {setting.raw_bytes, setting.space_marker}};
}

u32 unk_of(const py::object& model) {
  return model.attr("unk_id").cast<std::optional<u32>>().value_or(kNoId);
}

Shared<Model> make_bpe(const py::object& model, const Setting& setting) {
  const auto flag = [&](const char* name) { return model.attr(name).cast<bool>(); };
  Bpe::Options options{.prefix = model.attr("continuing_subword_prefix").cast<std::string>(),
                       .suffix = model.attr("end_of_word_suffix").cast<std::string>(),
                       .fuse_unk = flag("fuse_unk"),
                       .byte_fallback = flag("byte_fallback"),
                       .ignore_merges = flag("ignore_merges"),
                       .unk_missing = !model.attr("missing_unk").is_none()};
  std::vector<Bpe::Merge> merges;
  std::optional<std::vector<double>> scores;
  if (model.attr("merges").is_none()) {
    scores = items_of<double>(model.attr("scores"));
  } else {
    merges = items_of<Bpe::Merge>(model.attr("merges"));
  }
  return std::make_shared<Bpe>(vocab_of(model, setting), unk_of(model), merges, scores,
                               std::move(options));
}

Shared<Model> make_unigram(const py::object& model, const Setting& setting, Unigram::Reach reach) {
  const Unigram::Options options{.unk_score = model.attr("unk_score").cast<double>(),
                                 .byte_fallback = model.attr("byte_fallback").cast<bool>(),
                                 .float32_sums = model.attr("float32_sums").cast<bool>(),
                                 .reach = reach};
  return std::make_shared<Unigram>(vocab_of(model, setting), unk_of(model),
                                   items_of<double>(model.attr("scores")), options);
}

Shared<Model> make_word_piece(const py::object& model, const Setting& setting) {
  return std::make_shared<WordPiece>(vocab_of(model, setting), unk_of(model),
                                     model.attr("continuing_subword_prefix").cast<std::string>(),
                                     model.attr("max_input_chars_per_word").cast<size_t>(),
                                     model.attr("word_prefix").cast<std::string>());
}

Shared<Model> make_word_level(const py::object& model, const Setting& setting) {
  return std::make_shared<WordLevel>(vocab_of(model, setting), unk_of(model));
}

}  // namespace

void bind_models(py::module_& module) {
  using Reach = Unigram::Reach;
  std::ignore = py::class_<Model, Shared<Model>>(module, "Model", py::is_final());
  py::class_<Setting>(module, "Setting", py::is_final())
      .def(py::init<std::vector<u32>, bool, u32>(), "special_ids"_a, "raw_bytes"_a,
           "space_marker"_a);
  bind_enum<Kind>(module, "Kind",
                  {{"NORMAL", Kind::kNormal},
                   {"ABSENT", Kind::kAbsent},
                   {"RESERVED", Kind::kReserved},
                   {"UNUSED", Kind::kUnused}});
  bind_enum<Reach>(module, "Reach",
                   {{"NOWHERE", Reach::kNowhere},
                    {"TO_SPACE", Reach::kToSpace},
                    {"WHOLE_TEXT", Reach::kWholeText}});
  module.def("bpe", make_bpe, "model"_a, "setting"_a);
  module.def("unigram", make_unigram, "model"_a, "setting"_a, "reach"_a);
  module.def("word_piece", make_word_piece, "model"_a, "setting"_a);
  module.def("word_level", make_word_level, "model"_a, "setting"_a);
  module.def("space_splitter", space_splitter, "drop_lone"_a, "in_parts"_a);
  module.def("unspanned_splitter", unspanned_splitter, "model"_a);
}

}  // namespace piecemill
