// The few driver API functions that the runtime API has no equivalent for. They are looked up at run time, so
// that the program starts on a machine without the driver.
#pragma once

#include <cuda.h>

namespace impasto::cuda {

struct Driver {
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuStreamWaitValue32) wait_for_value;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map;
};

/// Loads the driver at the first call. Throws if it is not installed.
const Driver& driver();

}  // namespace impasto::cuda
