// The C API's errors, devices, queues, fences and models.
#include "handles.h"

#include <tuple>

#include "impasto/bundled.h"

using namespace impasto;
using namespace impasto::bindings;

namespace {

// This is a fixed buffer, so that storing a message works even when memory has run out.
thread_local std::array<char, 4096> last_error{};

ImpastoStatus set_last_error(ImpastoStatus status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

}  // namespace

ImpastoStatus impasto::bindings::status_of_exception() noexcept {
  try {
    throw;
  } catch (const NullArgument& error) {
    return set_last_error(IMPASTO_NULL_ARGUMENT, error.what());
  } catch (const Error& error) {
    return set_last_error(IMPASTO_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return set_last_error(IMPASTO_NO_HOST_MEMORY, "not enough memory");
  } catch (const std::exception& error) {
    return set_last_error(IMPASTO_INTERNAL_ERROR, error.what());
  } catch (...) {
    return set_last_error(IMPASTO_INTERNAL_ERROR, "an unknown exception");
  }
}

const char* impasto_last_error() { return last_error.data(); }

const char* impasto_version() { return IMPASTO_VERSION; }

ImpastoStatus impasto_device_open(const char* name, int threads, ImpastoDevice** device) {
  return create(device, [&] { return Device(required(name, "name"), threads); });
}

const char* impasto_device_note(const ImpastoDevice* device) {
  return device != nullptr ? device->note().c_str() : "";
}

void impasto_device_release(ImpastoDevice* device) { delete device; }

ImpastoStatus impasto_queue_create(const ImpastoDevice* device, ImpastoQueue** queue) {
  return create(queue, [&] { return Queue(*required(device, "device")); });
}

ImpastoStatus impasto_queue_create_on_stream(const ImpastoDevice* device, void* stream,
                                             ImpastoQueue** queue) {
  return create(queue, [&] { return Queue(*required(device, "device"), stream); });
}

ImpastoStatus impasto_queue_wait_for(ImpastoQueue* queue, const ImpastoFence* fence) {
  return guarded([&] { required(queue, "queue")->wait_for(*required(fence, "fence")); });
}

void impasto_queue_release(ImpastoQueue* queue) { delete queue; }

ImpastoStatus impasto_fence_is_done(const ImpastoFence* fence, int* is_done) {
  return guarded([&] { *required(is_done, "is_done") = required(fence, "fence")->done() ? 1 : 0; });
}

ImpastoStatus impasto_fence_wait(const ImpastoFence* fence) {
  return guarded([&] { required(fence, "fence")->wait(); });
}

void impasto_fence_release(ImpastoFence* fence) { delete fence; }

ImpastoStatus impasto_model_load(const char* path, ImpastoModel** model) {
  return create(model, [&] { return load_model(required(path, "path")); });
}

ImpastoStatus impasto_model_bundled_name(size_t index, const char** name) {
  return guarded([&] {
    const std::vector<std::string_view> names = bundled_model_names();
    *required(name, "name") = index < names.size() ? names[index].data() : nullptr;
  });
}

ImpastoStatus impasto_model_from_bytes(const void* bytes, size_t size, ImpastoModel** model) {
  return create(model, [&] {
    return Model::from_bytes(required_span(static_cast<const std::byte*>(bytes), size, "bytes"));
  });
}

ImpastoStatus impasto_model_count(const ImpastoModel* model, size_t* inputs, size_t* outputs) {
  return guarded([&] {
    const ModelInfo& info = required(model, "model")->info();
    std::tie(*required(inputs, "inputs"), *required(outputs, "outputs")) =
        std::pair(info.inputs.size(), info.outputs.size());
  });
}

void impasto_model_release(ImpastoModel* model) { delete model; }
