#include "impasto/bundled.h"
#include "impasto/error.h"
#include "impasto/media.h"
#include "native.h"
#include "tensors.h"

namespace impasto::bindings {
namespace {

using Arrays = std::map<std::string, Array>;

NamedOptions named_options(const Keywords& keywords) {
  NamedOptions named;
  for (const auto& [name, value] : keywords) {
    named.emplace_back(name, std::visit(
                                 []<class T>(const T& given) -> OptionValue {
                                   if constexpr (std::is_constructible_v<OptionValue, T>) {
                                     return given;
                                   } else {
                                     return Assignment{std::get<0>(given),
                                                       host_tensor_of(std::get<1>(given))};
                                   }
                                 },
                                 value));
  }
  return named;
}

SessionOptions session_options(const Keywords& keywords) {
  const Options options = parse_options(keywords);
  options.check_groups({OptionGroup::Session}, "a Session");
  return options.session;
}

struct ArrayFilter {
  ArrayFilter(const Model& model, const Queue& queue, const Keywords& keywords)
      : device(queue.device()), effect(model, queue, parse_options(keywords)) {}

  Texture texture(const Array& array) const { return texture_of(array, device); }

  void set(const Keywords& keywords) { effect.change(named_options(keywords)); }

  Shape result_shape(const Array& frame) const {
    const Texture result = effect.result_for(texture(frame));
    return result.format.planes(result.size)[0];
  }

  std::vector<std::string> notes() {
    std::vector<std::string> lines;
    for (const Note& note : effect.notes()) lines.push_back(effect.options().explain(note));
    return lines;
  }

  Device device;
  Filter effect;
};

struct ArraySession {
  ArraySession(const Model& model, const Queue& queue, const Keywords& keywords)
      : device(queue.device()), session(model, queue, session_options(keywords)) {}

  NamedInputs inputs_of(const Arrays& arrays) const {
    NamedInputs inputs;
    for (const auto& [name, array] : arrays) inputs.emplace(name, tensor_of(array, device));
    return inputs;
  }

  std::vector<nb::ndarray<nb::numpy>> run(const Arrays& inputs) {
    std::vector<Tensor> outputs;
    {
      const nb::gil_scoped_release release;
      const NamedTensors tensors = with_host_placeholders(inputs_of(inputs));
      outputs = session.run(tensors);
      notes = session.prepare(tensors).notes;
    }
    std::vector<nb::ndarray<nb::numpy>> arrays;
    for (const Tensor& output : outputs) arrays.push_back(array_of(output));
    return arrays;
  }

  Fence submit(const Arrays& inputs, const std::vector<Array>& arrays) {
    std::vector<DeviceTensor> outputs;
    for (const Array& array : arrays) outputs.push_back(std::get<DeviceTensor>(tensor_of(array, device)));
    return session.submit(inputs_of(inputs), outputs);
  }

  Device device;
  Session session;
  std::vector<std::string> notes;
};

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def(nb::init<std::string_view, int>(), WithoutGil())
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("note", &Device::note);
  nb::class_<Queue>(module, "Queue")
      .def(nb::init<Device>())
      .def("__init__", [](Queue* self, const Device& device, std::uintptr_t stream) {
        new (self) Queue(device, reinterpret_cast<void*>(stream));
      });
  nb::class_<Fence>(module, "Fence").def("done", &Fence::done).def("wait", &Fence::wait, WithoutGil());
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, WithoutGil())
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    const std::span content(static_cast<const std::byte*>(bytes.data()), bytes.size());
                    const nb::gil_scoped_release release;
                    return Model::from_bytes(content);
                  })
      .def_prop_ro("inputs", [](const Model& model) { return describe(model.info().inputs); })
      .def_prop_ro("outputs", [](const Model& model) { return describe(model.info().outputs); })
      .def_prop_ro("metadata", [](const Model& model) { return model.info().metadata; });
  module.def("bundled_model", [](const std::string& name) {
    const std::span<const std::byte> bytes = bundled_model(name);
    return nb::bytes(bytes.data(), bytes.size());
  });
  module.def(
      "convert",
      [](const std::filesystem::path& from, const std::filesystem::path& to) { convert_model(from, to, {}); },
      WithoutGil());
}

void bind_filter(nb::module_& module) {
  module.def("is_switch",
             [](const std::string& name) { return find_option(name).type == OptionType::Switch; });
  module.def("is_model_list",
             [](const std::string& name) { return find_option(name).type == OptionType::Models; });
  module.def("is_assignment",
             [](const std::string& name) { return find_option(name).type == OptionType::Assignment; });
  nb::class_<ArrayFilter>(module, "Filter")
      .def(nb::init<const Model&, const Queue&, const Keywords&>(), WithoutGil())
      .def("set", &ArrayFilter::set, WithoutGil())
      .def("result_shape", &ArrayFilter::result_shape)
      .def("notes", &ArrayFilter::notes, WithoutGil())
      .def(
          "run",
          [](ArrayFilter& self, const Array& frame, const Array& result) {
            self.effect.run(self.texture(frame), self.texture(result));
          },
          WithoutGil())
      .def(
          "enqueue",
          [](ArrayFilter& self, const Array& frame, const Array& result) {
            return self.effect.enqueue(self.texture(frame), self.texture(result));
          },
          WithoutGil())
      .def(
          "start",
          [](ArrayFilter& self, const Array& frame, const Array& result) {
            self.effect.start(self.texture(frame), self.texture(result)).wait();
          },
          WithoutGil())
      .def(
          "advance", [](ArrayFilter& self, double milliseconds) { return self.effect.advance(milliseconds); },
          WithoutGil())
      .def(
          "finish", [](ArrayFilter& self) { self.effect.finish().wait(); }, WithoutGil())
      .def("reset", [](ArrayFilter& self) { self.effect.reset(); });
}

void bind_session(nb::module_& module) {
  nb::class_<ArraySession>(module, "Session")
      .def(nb::init<const Model&, const Queue&, const Keywords&>(), WithoutGil())
      .def(
          "prepare",
          [](ArraySession& self, const Arrays& inputs) {
            const PlanInfo& plan = self.session.prepare(with_host_placeholders(self.inputs_of(inputs)));
            self.notes = plan.notes;
            return describe(plan.outputs);
          },
          WithoutGil())
      .def_ro("notes", &ArraySession::notes)
      .def("run", &ArraySession::run)
      .def("submit", &ArraySession::submit, WithoutGil());
}

}  // namespace

Options parse_options(const Keywords& keywords) {
  Options options(Options::Spelling::Keyword,
                  [](const std::filesystem::path& file) { return read_guide(file); });
  for (const auto& [name, value] : named_options(keywords)) options.set(name, value);
  return options;
}

}  // namespace impasto::bindings

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace impasto::bindings;
  module.attr("__version__") = IMPASTO_VERSION;
  const nb::exception<impasto::Error> error(module, "Error", PyExc_RuntimeError);
  bind_devices(module);
  bind_model(module);
  bind_filter(module);
  bind_session(module);
  bind_training(module);
}
