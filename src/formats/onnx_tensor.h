#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "formats/message.h"
#include "impasto/tensor.h"

namespace impasto {

/// Where the elements of a model's tensors are.
struct TensorSources {
  /// The model's bytes. Tensors point into them, and may shift their elements within their own message.
  std::shared_ptr<Tensor> file;
  /// Side files are named relative to this. Empty if the model comes from memory alone.
  std::filesystem::path folder;
  /// Where the model really lies, if its name is a link. Download caches link a model and its side files
  /// from one folder into another.
  std::filesystem::path linked_folder;
};

/// With the folders of this model, and without its bytes.
TensorSources sources_beside(const std::filesystem::path& model);

struct OnnxTensor {
  std::string name;
  std::int64_t type_code = 0;
  std::optional<Tensor> tensor;  ///< Nothing if tensors cannot hold the type.
};

/// Reads a `TensorProto`.
OnnxTensor read_tensor(Message message, const TensorSources& sources);

}  // namespace impasto
