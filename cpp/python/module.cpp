// The extension module. `_core.pyi` has the types of what it binds.
#include "base/cpu_quota.hpp"
#include "python/bindings.hpp"
#include "simd/kernels.hpp"

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  using namespace piecemill;
  module.doc() = "piecemill's compiled core. Private: use `piecemill.load`.";
  choose_kernels("");
  module.def("instruction_set", [] { return kernels().name; });
  module.def("instruction_sets", [] {
    std::vector<std::string_view> names;
    for (const Kernels* usable : usable_kernels()) names.push_back(usable->name);
    return names;
  });
  module.def("use_instruction_set", choose_kernels, py::arg("name"),
             "Select the SIMD kernels. An empty name selects the best that the CPU supports. "
             "No other thread may be encoding.");
  module.def("allowed_cpus", allowed_cpus);
  module.def("default_threads", default_threads);
  module.def("threads_within_quota", threads_within_quota, "cpus"_a, "proc"_a, "groups"_a);
  bind_scanners(module);
  bind_stages(module);
  bind_models(module);
  bind_columns(module);
  bind_lines(module);
  bind_lists(module);
  bind_encoder(module);
  bind_decoder(module);
  bind_compiled(module);
  bind_prepared_calls(module);
  bind_fast_methods(module);
  bind_training(module);
}
