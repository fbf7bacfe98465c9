#include "tensors.h"

#include <algorithm>

#include "handles.h"

using namespace impasto;
using namespace impasto::bindings;

struct ImpastoSession {
  Model model;
  Device device;
  Session session;
  std::vector<std::string> notes;
};

namespace {

void describe(ImpastoTensor& tensor, const std::string& name, const TensorInfo& info) {
  if (info.shape.size() > std::size(tensor.shape))
    throw Error(fmt::format("{:?} has more than 8 axes", name));
  tensor.name = name.c_str();
  tensor.type = static_cast<std::int32_t>(info.type);
  tensor.rank = static_cast<std::int32_t>(info.shape.size());
  std::ranges::copy(info.shape, tensor.shape);
}

/// Wraps the caller's data without a copy, as if it were in host memory.
Tensor borrowed(const ImpastoTensor& tensor) {
  const DataType type = checked_enum(tensor.type, DataType::UInt64, "type");
  const Shape shape(tensor.shape, tensor.shape + checked_enum(tensor.rank, 8, "rank"));
  if (std::ranges::count(shape, 0) == 0) required(tensor.data, "a tensor's data");
  return {type, shape, unowned(tensor.data)};
}

AnyTensor borrowed(const ImpastoTensor& tensor, const Device& device) {
  Tensor elements = borrowed(tensor);
  if (checked_enum(tensor.memory, Memory::Device, "kind of memory") == Memory::Host) return elements;
  return DeviceTensor(device, elements.type(), elements.shape(), unowned(tensor.data));
}

NamedInputs inputs_of(ImpastoSession* session, const ImpastoTensor* inputs, std::size_t count) {
  NamedInputs named;
  for (const ImpastoTensor& input : required_span(inputs, count, "inputs"))
    named.emplace(required(input.name, "an input's name"),
                  borrowed(input, required(session, "session")->device));
  return named;
}

template <class T>
std::span<T> all_outputs(ImpastoSession* session, T* outputs, std::size_t count) {
  const std::size_t expected = required(session, "session")->model.info().outputs.size();
  if (count != expected) throw Error(fmt::format("the model has {} outputs, not {}", expected, count));
  return required_span(outputs, count, "outputs");
}

}  // namespace

Assignment impasto::bindings::assignment_of(const ImpastoTensor* tensor) {
  if (required(tensor, "tensor")->memory != IMPASTO_HOST)
    throw Error("an option's tensor must be in host memory");
  return {required(tensor->name, "the tensor's name"), borrowed(*tensor)};
}

ImpastoStatus impasto_model_input(const ImpastoModel* model, size_t index, ImpastoTensor* input) {
  return guarded([&] {
    const std::vector<TensorInfo>& inputs = required(model, "model")->info().inputs;
    if (index >= inputs.size()) throw Error(fmt::format("the model has no input {}", index));
    describe(*required(input, "input") = {}, inputs[index].name, inputs[index]);
  });
}

ImpastoStatus impasto_session_create(const ImpastoModel* model, const ImpastoQueue* queue,
                                     const ImpastoOptions* options, ImpastoSession** session) {
  return create(session, [&] {
    if (options != nullptr) options->check_groups({OptionGroup::Session}, "a session");
    return ImpastoSession{*required(model, "model"), required(queue, "queue")->device(),
                          Session(*model, *queue, options != nullptr ? options->session : SessionOptions())};
  });
}

ImpastoStatus impasto_session_prepare(ImpastoSession* session, const ImpastoTensor* inputs,
                                      size_t input_count, ImpastoTensor* outputs, size_t output_count) {
  return guarded([&] {
    const std::span results = all_outputs(session, outputs, output_count);
    const PlanInfo& plan =
        session->session.prepare(with_host_placeholders(inputs_of(session, inputs, input_count)));
    session->notes = plan.notes;
    for (std::size_t i = 0; i < results.size(); ++i)
      describe(results[i], session->model.info().outputs[i].name, plan.outputs[i]);
  });
}

ImpastoStatus impasto_session_run(ImpastoSession* session, const ImpastoTensor* inputs, size_t input_count,
                                  const ImpastoTensor* outputs, size_t output_count, ImpastoFence** fence) {
  return return_fence_or_wait(fence, [&] {
    std::vector<Tensor> on_host;
    std::vector<DeviceTensor> on_device;
    for (const ImpastoTensor& output : all_outputs(session, outputs, output_count)) {
      const AnyTensor tensor = borrowed(output, session->device);
      output.memory == IMPASTO_HOST ? on_host.push_back(std::get<Tensor>(tensor))
                                    : on_device.push_back(std::get<DeviceTensor>(tensor));
    }
    const NamedInputs named = inputs_of(session, inputs, input_count);
    if (on_host.empty()) return session->session.submit(named, on_device);
    if (!on_device.empty() ||
        std::ranges::count(std::span(inputs, input_count), IMPASTO_DEVICE, &ImpastoTensor::memory) > 0)
      throw Error("if any tensor is on the device, all outputs must be");
    return session->session.enqueue(with_host_placeholders(named), on_host);
  });
}

ImpastoStatus impasto_session_note(const ImpastoSession* session, size_t index, const char** text) {
  return guarded([&] { *required(text, "text") = note_at(required(session, "session")->notes, index); });
}

void impasto_session_release(ImpastoSession* session) { delete session; }
