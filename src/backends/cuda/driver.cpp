#include "backends/cuda/driver.h"

#include "base/fail.h"
#include "platform/dynamic_library.h"

namespace impasto::cuda {
namespace {

template <class Function>
void look_up(const DynamicLibrary& library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(library.find(name));
  if (function == nullptr) fail("the NVIDIA driver lacks {}; install a newer one", name);
}

Driver load_driver() {
  const DynamicLibrary library("cuda", 1);
  if (!library.is_loaded()) fail("the NVIDIA driver cannot be loaded ({}); install it", library.error());
  Driver functions{};
  look_up(library, "cuCtxGetCurrent", functions.get_context);
  look_up(library, "cuCtxSetCurrent", functions.set_context);
  look_up(library, "cuStreamWaitValue32_v2", functions.wait_for_value);
  look_up(library, "cuTensorMapEncodeTiled", functions.encode_tensor_map);
  return functions;
}

}  // namespace

const Driver& driver() {
  static const Driver functions = load_driver();
  return functions;
}

}  // namespace impasto::cuda
