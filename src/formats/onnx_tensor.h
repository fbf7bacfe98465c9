#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "formats/proto_reader.h"
#include "impasto/tensor.h"

namespace impasto {

/// The places from which a model's tensors take their elements.
struct TensorSources {
  /// The model's bytes. Tensors point into them, and may move their elements within their own message to
  /// align them. If this is null, tensors copy their elements.
  std::shared_ptr<Tensor> file;
  /// The folder that external data paths are relative to. It is empty for a model in memory that has none.
  std::filesystem::path folder;
  /// The model's actual folder, if its path is a symbolic link. Download caches link a model and its external
  /// data from one folder into another.
  std::filesystem::path linked_folder;
};

/// Returns the sources with the folders of this model, and without its bytes.
TensorSources sources_beside(const std::filesystem::path& model);

struct OnnxTensor {
  std::string name;
  std::int64_t type_code = 0;
  /// The elements, or nullopt if `Tensor` cannot hold the type. bfloat16 is widened to float32, and 4-bit
  /// integers to 8 bits.
  std::optional<Tensor> tensor;
  Tensor stored;  ///< The elements before widening, with the bytes that the file has.

  bool has_four_bits() const;
};

/// Reads a `TensorProto`.
OnnxTensor read_tensor(ProtoReader message, const TensorSources& sources);

}  // namespace impasto
