#include "train/checkpoint.h"

#include <zlib.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/text.h"
#include "formats/checkpoint.h"
#include "platform/files.h"

namespace impasto::train {
namespace {

using Json = nlohmann::json;

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

struct Checksum {
  void add(std::span<const std::byte> bytes) {
    if (!bytes.empty()) value = crc32_z(value, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }

  std::uint32_t value = 0;
};

/// Reads a file sequentially with bounds checks, and keeps a running CRC-32 of what it has read.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& file) : input_(file) {}

  void require(std::uint64_t count, std::size_t size = 1) const {
    if (count > (input_.size() - offset_) / size) fail("it is cut off");
  }

  void read(std::span<std::byte> bytes) {
    require(bytes.size());
    input_.read(offset_, bytes);
    offset_ += bytes.size();
    checksum_.add(bytes);
  }

  std::string read_text(std::uint64_t bytes) {
    require(bytes);
    std::string text(bytes, ' ');
    read(std::as_writable_bytes(std::span(text)));
    return text;
  }

  void verify_checksum() {
    const std::uint32_t expected = checksum_.value;
    std::uint32_t stored = 0;
    read(bytes_of(stored));
    if (stored != expected) fail("it is damaged");
  }

 private:
  InputFile input_;
  std::uint64_t offset_ = 0;
  Checksum checksum_;
};

Json shapes_of(const NamedTensors& tensors) {
  Json shapes = Json::array();
  for (const auto& [name, tensor] : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

Json read_header(CheckpointReader& reader) {
  constexpr std::uint32_t kMaxHeaderBytes = 1 << 24;
  CheckpointPreamble preamble;
  reader.read(bytes_of(preamble));
  preamble.check();
  if (preamble.has_model()) {
    std::uint64_t model_bytes = 0;
    reader.read(bytes_of(model_bytes));
    reader.read_text(model_bytes);
  }
  if (preamble.header_bytes > kMaxHeaderBytes) fail("it is damaged");
  return Json::parse(reader.read_text(preamble.header_bytes),
                     [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth < 4; });
}

/// Returns `read(reader, header)`, and names the file in any error.
template <class Read>
auto read_after_header(const std::filesystem::path& file, const Read& read) try {
  CheckpointReader reader(file);
  return read(reader, read_header(reader));
} catch (const Json::exception&) {
  fail("cannot resume from {}: it is damaged", utf8(file));
} catch (const Error& error) {
  fail("cannot resume from {}: {}", utf8(file), error.what());
}

}  // namespace

void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint,
                      std::string_view onnx) {
  const StepState& state = checkpoint.step_state;
  // The keys are part of the file format, even where a field has another name.
  const std::string header = Json{{"steps", state.steps},
                                  {"updates", state.updates},
                                  {"loss_scale", state.loss_scale},
                                  {"calm_steps", state.growth_tracker},
                                  {"note_bytes", checkpoint.note.size()},
                                  {"shapes", shapes_of(checkpoint.slots[0])}}
                                 .dump();
  AtomicFile output(file);
  Checksum checksum;
  const auto put = [&](std::span<const std::byte> bytes) {
    output.write(bytes);
    checksum.add(bytes);
  };
  CheckpointPreamble preamble{.header_bytes = static_cast<std::uint32_t>(header.size())};
  std::uint64_t model_bytes = onnx.size();
  put(bytes_of(preamble));
  put(bytes_of(model_bytes));
  put(std::as_bytes(std::span(onnx)));
  put(std::as_bytes(std::span(header)));
  put(std::as_bytes(std::span(checkpoint.note)));
  put(std::as_bytes(std::span(checkpoint.losses)));
  for (const NamedTensors& slot : checkpoint.slots) {
    for (const auto& [name, tensor] : slot) put(tensor.bytes());
  }
  output.write(bytes_of(checksum.value));
  output.commit();
}

Checkpoint read_checkpoint(const std::filesystem::path& file, const NamedTensors& weights) {
  return read_after_header(file, [&](CheckpointReader& reader, const Json& header) {
    if (header.at("shapes") != shapes_of(weights)) fail("it is for another network");
    Checkpoint checkpoint{
        reader.read_text(header.at("note_bytes")),
        {header.at("loss_scale"), header.at("calm_steps"), header.at("steps"), header.at("updates")}};
    reader.require(checkpoint.step_state.steps, sizeof(Losses));
    checkpoint.losses.resize(checkpoint.step_state.steps);
    reader.read(std::as_writable_bytes(std::span(checkpoint.losses)));
    for (NamedTensors& slot : checkpoint.slots) {
      for (const auto& [name, like] : weights)
        reader.read((slot[name] = Tensor(DataType::Float32, like.shape())).bytes());
    }
    reader.verify_checksum();
    return checkpoint;
  });
}

std::string read_checkpoint_note(const std::filesystem::path& file) {
  return read_after_header(file, [](CheckpointReader& reader, const Json& header) {
    return reader.read_text(header.at("note_bytes"));
  });
}

}  // namespace impasto::train
