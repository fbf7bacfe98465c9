// The few functions of the driver API that the runtime API has no match for. They are looked up at run time,
// so that the program starts on a machine without the driver.
#pragma once

#include <cuda.h>

namespace impasto::cuda {

struct Driver {
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuStreamWaitValue32) wait_for_value;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map;
};

/// Fails if the driver is not installed.
const Driver& driver();

}  // namespace impasto::cuda
