#include "backends/cuda/driver.h"

#include <dlfcn.h>

#include "base/fail.h"

namespace impasto::cuda {
namespace {

template <class Function>
void look_up(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) fail("the NVIDIA driver lacks {}; install a newer one", name);
}

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);  // It stays loaded, as the runtime keeps it too.
  if (library == nullptr) fail("the NVIDIA driver's libcuda.so.1 cannot be loaded; install the driver");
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
